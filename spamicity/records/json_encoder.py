"""Write the features of many JSON records at once, as `encode_record` does for one."""

from collections.abc import Sequence

import numpy as np
import orjson

from spamicity.kernels import Bytes, Float32s, kernel
from spamicity.kernels.bytewise import byte_at
from spamicity.records.messages import Messages, Spans

_COMMA, _CLOSE, _BRACE, _NEWLINE = b",]}\n"


def feature_objects(names: Sequence[str], features: Float32s) -> list[bytes]:
    """Give a JSON object for each row of (rows, names). There must be at least one name."""
    members = [b",%b:" % orjson.dumps(name) for name in names]
    keys = Messages.of_values([b"{" + members[0][1:], *members[1:]])
    rows = orjson.dumps(np.ascontiguousarray(features), option=orjson.OPT_SERIALIZE_NUMPY)
    numbers = np.frombuffer(rows, np.uint8)
    lines = _with_keys(numbers, len(features), keys.array, keys.values)
    return lines.tobytes().split(b"\n")[:-1]


@kernel
def _with_keys(numbers: Bytes, rows: int, keys: Bytes, spans: Spans) -> Bytes:
    """Turn a JSON list of lists into lines of objects, by putting a key before each number."""
    lines = np.empty(len(numbers) + rows * len(keys), np.uint8)
    read, written = 2, 0
    for _ in range(rows):
        for column in range(len(spans)):
            for at in range(spans[column, 0], spans[column, 1]):
                lines[np.uint64(written)], written = byte_at(keys, at), written + 1
            while byte_at(numbers, read) not in (_COMMA, _CLOSE):
                lines[np.uint64(written)] = byte_at(numbers, read)
                read, written = read + 1, written + 1
            read += 1
        lines[written], lines[written + 1] = _BRACE, _NEWLINE
        read, written = read + 2, written + 2
    return lines[:written]
