"""What compiled code is made of: the array types, and the decorators that compile."""

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels.compiling import kernel, step

__all__ = ["Bools", "Bytes", "Float32s", "Float64s", "Int32s", "Int64s", "kernel", "step"]

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
