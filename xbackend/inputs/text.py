"""Bytes to text, whichever shell or editor saved them."""

import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from charset_normalizer import CharsetMatch, from_bytes

_CHUNK_CHARACTERS = 1 << 20
_SAMPLE_BYTES, _TEXT_WITHOUT_NUL = 1 << 16, 4096
# Left to choose among all code pages, the library takes a lone accent or no-break space for a rare one's.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "gb18030"]
_NOISE = re.compile("\x1b\\[[0-9;]{0,20}[mK]|[\ufeff\0]")
# What stands before a line, and is the start of none in a listing or a table.
_PREFIXES = (
    r" {0,8}> ?",  # a mail
    r"\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?\]? ?",  # a CI log
    r"\[(?:rank)?\d{1,6}(?:,\d{1,6})?\](?:<std(?:out|err)>)?:? ?",  # torchrun, mpirun
    r"[\w-]{1,64}[-_]\d{1,3} {1,32}\| ",  # docker compose
    r"(?!\.text\.)[\w./-]{1,256}\.(?:sass|ptx|csv|txt|log|out|asm|s)(?::|-(?=\d+-))",  # grep -H
    r" {0,8}\d{1,9}(?::|-(?!\d\d-\d))",  # grep -n, srun -l
    r" {1,8}\d{1,9}\t",  # cat -n
)
_TRITONS_CONTROL_CODE = r"[-\d]{2}:[-\d]:[-\d]:[-Y]:"
_ONE_PREFIX = f"(?!{_TRITONS_CONTROL_CODE})(?:{'|'.join(_PREFIXES)})"
# The look ahead passes over a listing's usual lines quickly.
_PREFIX = re.compile(rf"\n(?=[^ \t]| {{1,8}}+[\d>])(?:{_ONE_PREFIX}){{1,16}}")
# In a table such a number would be the first column.
_LINE_NUMBER = re.compile(r"\n {0,8}\d{1,9}(?! bytes)(?: *[|│]|[ \t]|(?=\n)|\Z)")


def _best_reading(content: bytes) -> CharsetMatch | None:
    return from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()


def decoded(content: bytes) -> str | None:
    """The text of a whole file, without its byte-order mark, or None if it is no text."""
    found = _best_reading(content)
    return None if found is None else str(found)


def sample_of(stream: BinaryIO) -> bytes:
    """The start of a stream, up to the end of a character."""
    sample = stream.read(_SAMPLE_BYTES)
    while not sample[-1:].isascii() and len(sample) < 2 * _SAMPLE_BYTES and (more := stream.read(4)):
        sample += more
    return sample


def detect_encoding(sample: bytes) -> str | None:
    """The encoding of a file that starts with this sample; None if it is binary."""
    if (found := _best_reading(sample)) is None:
        return None
    # NVVM ends its PTX with a NUL, and a crash may leave a file's end filled with them.
    start = str(found)[:_TEXT_WITHOUT_NUL]
    return None if start.startswith("\0") or start.rstrip("\0\r\n").count("\0") > 1 else found.encoding


def read_lines(stream: BinaryIO, encoding: str, characters: int = _CHUNK_CHARACTERS) -> Iterator[list[str]]:
    """Lines in batches, without colour codes or prefixes. A line beyond any real one's length is cut."""
    reader = io.TextIOWrapper(stream, encoding=encoding, errors="replace")
    rest = ""
    try:
        while chunk := reader.read(characters):
            text, line_end, rest = (rest + chunk).rpartition("\n")
            rest = rest[:_CHUNK_CHARACTERS]
            yield _clean_lines(text) if line_end else []
    except UnicodeError:
        return  # a byte-order mark that the rest belies
    yield _clean_lines(rest)


def _clean_lines(text: str) -> list[str]:
    if "\x1b" in text or "\ufeff" in text or "\0" in text:
        text = _NOISE.sub("", text)
    return _PREFIX.sub("\n", "\n" + text.replace("\xa0", " ")).split("\n")[1:]


def without_line_numbers(lines: list[str]) -> list[str]:
    """A listing's lines, without the bare numbers that an editor or a pager shows before them."""
    text, found = _LINE_NUMBER.subn("\n", "\n".join(["", *lines]))
    # One alone is more likely an operand on a line of its own.
    return _PREFIX.sub("\n", text).split("\n")[1:] if found > len(lines) // 4 else lines
