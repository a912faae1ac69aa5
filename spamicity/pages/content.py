"""The statistics, terms and evidence of one page."""

import re
from typing import NamedTuple

import numpy as np

PAGE_FEATURES = ("words",)


class Content(NamedTuple):
    statistics: bytes
    """PAGE_FEATURES as float32."""
    words: str


def content_of(html: bytes, host: str) -> Content:
    words = re.findall(r"\w+", re.sub(r"<[^<>]*>", " ", html.decode().casefold()))
    common = " ".join(sorted({word[:20] for word in words})[:100])
    return Content(np.float32(len(words)).tobytes(), common)
