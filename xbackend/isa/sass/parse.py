"""Split a SASS listing into functions: cuobjdump, nvdisasm, Triton's form, or a bare fragment."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

from xbackend.isa.instruction import FRAGMENT, Function
from xbackend.isa.sass.control import CODE, from_encoding, from_written
from xbackend.isa.sass.draft import Draft
from xbackend.isa.sass.operation import decode
from xbackend.isa.source_files import name_alone

# Says whether to decode a function, given its name and its architecture if that is known yet.
Wanted = Callable[[str, str | None], bool]

# Nearly all of a listing is instructions in one form, which are split off without looking at each line. One
# starts with an address or a written control code, and is ASCII without a slash up to its semicolon. The next
# line may hold the second word of its encoding.
_SECOND_WORD = re.compile(r"/\* 0x([0-9a-f]{6})[0-9a-f]{10} ")
_USUAL = re.compile(
    r"\n *+\t*+(?:/\*([0-9a-f]{4,16})\*/ *+\t*+|(?![@A-Z]))"
    rf"(?:(?=[@A-Z])|{CODE}[ \t]+)([@A-Z][ -.0-:<-~]*+);.*+(?:\n *+\t*+{_SECOND_WORD.pattern}.*|)"
)
# Text without these neither opens a function nor states an architecture.
_HEADINGS = ("Function", ".section", "sm_", "EF_CUDA_SM")
_FUNCTION = re.compile(r"Function ?: ?(.+)")
_SECTION = re.compile(r"\.section\s++(.+)")
_ARCH = re.compile(
    r"(?:code for |arch = |\.target\s+)sm_(\d{2,3}[af]?)|\.headerflags.{0,200}?EF_CUDA_SM(\d{2,3})\b"
)
_REGISTER_COUNT = re.compile(r"SHI_REGISTERS=(\d{1,3})")
_SOURCE = re.compile(r'//## File "([^"]*)", line (\d{1,9})')
_PLAIN_LABEL = re.compile(r"[\w.$]+")
_LOCAL_LABEL = re.compile(r"\.L_\w+:")
_END_OF_FUNCTION = ("....", "Fatbin ", "code for ")
# Every function has the same first addresses.
_address = lru_cache(maxsize=1 << 14)(partial(int, base=16))


def parse_sass(
    pieces: Iterable[str],
    wanted: Wanted = lambda name, arch: True,
    name_of: Callable[[str], str] = name_alone,
) -> Iterator[Function]:
    """Yield each function as it ends, so that a large dump never sits in memory whole.

    Each piece is one or more whole lines. A named function that is not `wanted` is passed over without being
    decoded. `name_of` gives a source file its short name, which in stored code it has already.
    """
    fragment_before: Function | None = None
    wholes = _Reader(wanted, name_of).drafts(pieces)
    for draft in (
        part for each in wholes for part in (each.split_at_names() if each.name == FRAGMENT else [each])
    ):
        if draft.name == FRAGMENT:
            fragment_before = fragment if (fragment := draft.finish()).looks_like_code else fragment_before
            continue
        if fragment_before is not None:
            yield replace(fragment_before, truncated=True)
            fragment_before = None
        yield draft.finish()
    if fragment_before is not None:
        yield fragment_before


class _Reader:
    def __init__(self, wanted: Wanted, name_of: Callable[[str], str]) -> None:
        self._wanted = wanted
        self._source_in = lru_cache(maxsize=1 << 12)(partial(_source_in, name_of))
        self._arch: str | None = None
        # None within what is not wanted.
        self._draft: Draft | None = Draft(FRAGMENT, None)
        self._ended: list[Draft] = []

    def drafts(self, pieces: Iterable[str]) -> Iterator[Draft]:
        for piece in pieces:
            if self._draft is not None or any(heading in piece for heading in _HEADINGS):
                self._read_piece(piece)
                yield from self._ended
                self._ended.clear()
        if self._draft is not None:
            yield self._draft

    def _read_piece(self, piece: str) -> None:
        *parts, rest = _USUAL.split("\n" + piece)
        each = iter(parts)
        for before, address, code, text, word in zip(each, each, each, each, each, strict=True):
            if before:
                self._read_lines(before)
            if (draft := self._draft) is None:
                continue
            bits = from_encoding(word) if word else from_written(code) if code else None
            place = _address(address) if address else None
            if op := decode(text):
                draft.append(op, place, bits)
            else:
                draft.add(f"{code} {text};" if code else f"{text};", place)
        self._read_lines(rest)

    def _read_lines(self, text: str) -> None:
        draft = self._draft
        for line in text.split("\n"):
            if not (line := line.lstrip()):
                continue
            if draft is None:
                if "/*" in line:
                    continue
            elif line.startswith("//"):
                if source := self._source_in(line):
                    draft.note_source(source, " inlined at " in line)
                continue
            elif _LOCAL_LABEL.fullmatch(line):
                draft.labels[line[:-1]] = len(draft.ops)
                continue
            elif word := _SECOND_WORD.match(line):
                if draft.ops:
                    draft.controls[-1] = from_encoding(word[1])
                continue
            if line := line.partition("//")[0].rstrip():
                self._read_other_line(line)
                draft = self._draft

    def _read_other_line(self, line: str) -> None:
        name, draft = _function_name(line), self._draft
        if name is not None or line.startswith(_END_OF_FUNCTION):
            if draft is not None and line.startswith("....") and (draft.name == FRAGMENT or len(line) < 8):
                return  # an ellipsis in a pasted excerpt
            if draft is not None:
                self._ended.append(draft)
            self._draft = draft = Draft(name, self._arch) if name and self._wanted(name, self._arch) else None
        if stated := _ARCH.match(line):
            # The header flags leave out the "a" of sm_90a.
            if stated[1] or not (self._arch or "").startswith(f"sm_{stated[2]}"):
                self._arch = f"sm_{stated[1] or stated[2]}"
            if draft is not None and not draft.ops:
                draft.arch = self._arch
        elif draft is not None and name is None:
            _read_body_line(draft, line)


def _source_in(name_of: Callable[[str], str], comment: str) -> str | None:
    """The source line that this comment names, if any."""
    found = _SOURCE.match(comment)
    return sys.intern(f"{name_of(found[1])}:{found[2]}") if found and ".nv_debug" not in found[1] else None


def _function_name(line: str) -> str | None:
    """The function that this line opens; "" for a section of data; None for any other line."""
    if header := _FUNCTION.fullmatch(line):
        return header[1].strip()
    if section := _SECTION.fullmatch(line):
        name = section[1].partition(',"')[0]
        return name.removeprefix(".text.") if name.startswith(".text.") else ""
    return None


def _read_body_line(draft: Draft, line: str) -> None:
    label, colon, rest = line.partition(":")
    if line.endswith(":"):
        draft.labels[line[:-1]] = len(draft.ops)
        # An excerpt of nvdisasm's output, or what Compiler Explorer shows, names its function by a label.
        if draft.name == FRAGMENT and not draft.ops and line.startswith(".text."):
            draft.name = line[:-1].removeprefix(".text.")
    elif colon and _PLAIN_LABEL.fullmatch(label) and rest[:1].isspace():
        draft.labels[label] = len(draft.ops)
        draft.add(rest.strip())
    elif count := _REGISTER_COUNT.search(line):
        draft.registers = int(count[1])
    else:
        draft.add(line)
