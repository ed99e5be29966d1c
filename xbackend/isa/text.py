"""Bytes to text, whichever shell or editor saved them."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from typing import BinaryIO

from charset_normalizer import from_bytes

_CHUNK_CHARACTERS = 1 << 20
_NOISE = re.compile("\x1b\\[[0-9;]{0,20}[mK]|[\ufeff\0]")
# What a mail, `cat -n` or a CI log puts before every line.
_PREFIX = re.compile(r"^(?:>| {0,8}\d{1,9}(?:\t|$)|\[?\d{4}-\d\d-\d\d[T ][\d:.]{8,20}Z?\]?) ?")
# Left to choose among all code pages, the library takes a lone accent or no-break space for a rare one's.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "gb18030"]
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def decoded(content: bytes) -> str | None:
    """The text of a whole file, without its byte-order mark, or None if it is no text."""
    found = from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return None if found is None else str(found)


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
    return None if head.startswith(b"\0") or head.rstrip(b"\0\r\n").count(0) > 1 else "utf-8"


def source_position(path: str, line: str) -> str:
    """`gelu.cu:12`, for a path of any operating system."""
    name = path.replace("\\", "/").rpartition("/")[2]
    return sys.intern(f"{name}:{line}")


def read_lines(stream: BinaryIO, encoding: str) -> Iterator[list[str]]:
    """Lines in batches, without colour codes or prefixes. A line beyond any real one's length is cut."""
    reader = io.TextIOWrapper(stream, encoding=encoding, errors="replace")
    rest, is_prefixed = "", None
    try:
        while chunk := reader.read(_CHUNK_CHARACTERS):
            text = rest + chunk
            if "\x1b" in text or "\ufeff" in text or "\0" in text:
                text = _NOISE.sub("", text)
            *lines, rest = text.replace("\xa0", " ").split("\n")
            if is_prefixed is None:
                is_prefixed = len(lines) > 1 and 10 * sum(
                    map(bool, map(_PREFIX.match, lines[:100]))
                ) >= 9 * len(lines[:100])
            if is_prefixed:
                lines = [_PREFIX.sub("", line) for line in lines]
            rest = rest[:_CHUNK_CHARACTERS]
            yield lines
    except UnicodeError:
        return  # a byte-order mark that the rest belies
    yield [_PREFIX.sub("", rest) if is_prefixed else rest]
