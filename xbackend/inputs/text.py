"""Read a file's bytes as lines of text, whichever shell or editor saved them."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from charset_normalizer import CharsetMatch, from_bytes

_LONGEST_LINE = 1 << 20
_SAMPLE_BYTES = 1 << 16
_CHARACTERS_CHECKED_FOR_NUL = 4096
# Given all code pages, charset-normalizer takes a lone accent or no-break space for a sign of a rare one.
_ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"),
    *("cp1252", "cp1251", "gb18030"),
]
_NOISE = re.compile("\x1b\\[[0-9;]{0,20}[mK]|[\ufeff\0]")
# Prefixes that other tools put before each line. No line of a listing or a table starts with one.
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
# The look ahead passes over indented lines quickly.
_PREFIX = re.compile(rf"\n(?=[^ \t]| {{1,8}}+[\d>])(?:{_ONE_PREFIX}){{1,16}}")
# Kept apart from the prefixes, since in a table such a number is the first column.
_LINE_NUMBER = re.compile(r"\n {0,8}\d{1,9}(?! bytes)(?: *[|│]|[ \t]|(?=\n)|\Z)")
# Any line but those of NVIDIA's listings that start with an address or hold half an encoding.
_UNUSUAL_LINE = re.compile(r"\n(?! {8,}+/\*).*+")


class Piece(NamedTuple):
    """Whole lines of a text. Most questions need only the few that are `unusual`, each after a line break."""

    text: str
    unusual: str


def piece_of(text: str) -> Piece:
    return Piece(text, "".join(_UNUSUAL_LINE.findall("\n" + text)))


def _best_match(content: bytes) -> CharsetMatch | None:
    return from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()


def decoded(content: bytes) -> str | None:
    """The text of a whole file, without its byte-order mark, or None if it is no text."""
    found = _best_match(content)
    return None if found is None else str(found)


def sample_of(stream: BinaryIO) -> bytes:
    """The first bytes of a stream, extended so that they do not end inside a multi-byte character."""
    sample = stream.read(_SAMPLE_BYTES)
    while not sample[-1:].isascii() and len(sample) < 2 * _SAMPLE_BYTES and (more := stream.read(4)):
        sample += more
    return sample


def detect_encoding(sample: bytes) -> str | None:
    """The encoding of a file that starts with this sample; None if it is binary."""
    found = _best_match(sample)
    return None if found is None or _is_binary(str(found)) else found.encoding


def _is_binary(text: str) -> bool:
    """Whether decoded text is binary data, which NULs give away: they are valid UTF-8."""
    start = text[:_CHARACTERS_CHECKED_FOR_NUL]
    # NVVM ends its PTX with a NUL, and a crash may leave a file's end filled with them.
    return start.startswith("\0") or start.rstrip("\0\r\n").count("\0") > 1


def read_pieces(stream: BinaryIO, encoding: str, characters: int) -> Iterator[Piece]:
    """Yield the text in pieces, without colour codes or prefixes. An overlong line is cut short."""
    reader = io.TextIOWrapper(stream, encoding=encoding, errors="replace")
    rest = ""
    while chunk := reader.read(characters):
        text, line_end, rest = (rest + chunk).rpartition("\n")
        rest = rest[:_LONGEST_LINE]
        if line_end:
            yield _cleaned(text)
    yield _cleaned(rest)


def lines_of(pieces: Iterable[Piece]) -> list[str]:
    return [line for piece in pieces for line in piece.text.split("\n")]


def _cleaned(text: str) -> Piece:
    if "\x1b" in text or "\ufeff" in text or "\0" in text:
        text = _NOISE.sub("", text)
    piece = piece_of(text.replace("\xa0", " "))
    return piece_of(_PREFIX.sub("\n", "\n" + piece.text)[1:]) if _PREFIX.search(piece.unusual) else piece


def without_line_numbers(piece: Piece) -> Piece:
    """A listing's piece, without the bare numbers that an editor or a pager shows before its lines."""
    found = len(_LINE_NUMBER.findall(piece.unusual))
    # One alone is more likely an operand on a line of its own.
    if not found or found <= (piece.text.count("\n") + 1) // 4:
        return piece
    return piece_of(_PREFIX.sub("\n", _LINE_NUMBER.sub("\n", "\n" + piece.text))[1:])


def is_source_text(given: object) -> bool:
    """Whether this is CUDA C++ itself, as a notebook's cell holds it, and not a file's name."""
    return isinstance(given, str) and ("__global__" in given or "\n" in given)
