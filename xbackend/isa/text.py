"""Bytes to text, whichever shell or editor saved them."""

import codecs
import sys

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def detect_encoding(head: bytes) -> str | None:
    """The encoding of a file that starts with these bytes; None if it is binary."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    half = len(head) // 2
    for encoding, zeros, letters in (
        ("utf-16-le", head[1::2], head[::2]),
        ("utf-16-be", head[::2], head[1::2]),
    ):
        if half and zeros.count(0) >= 0.9 * half and letters.count(0) <= 0.01 * half:
            return encoding
    # NVVM ends its PTX with a NUL.
    return None if head.rstrip(b"\0\r\n").count(0) > 1 else "utf-8"


def source_position(path: str, line: str) -> str:
    """`gelu.cu:12`, for a path of any operating system."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return sys.intern(f"{name}:{line}")
