"""Split a SASS listing into functions: cuobjdump, nvdisasm, Triton's form, or a bare fragment."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import repeat
from operator import add

from xbackend.isa import control
from xbackend.isa.instruction import Family, Function, Instruction, Language, Operation, Transfer
from xbackend.isa.sass_operation import decode
from xbackend.isa.text import source_position

FRAGMENT = "(fragment)"
_INSTRUCTION_BYTES = 16

# Given a function's name, and its architecture as far as that is known yet.
Wanted = Callable[[str, str | None], bool]

_USUAL_LINE = re.compile(r"\s*+/\*(?:([0-9a-f]{4,16})\*/\s*+([@A-Z][^;]*+);| 0x([0-9a-f]{6})[0-9a-f]{10} )")
_ADDRESS = re.compile(r"/\* ?([0-9a-fA-F]{4,16}) ?\*/")
_FUNCTION = re.compile(r"Function ?: ?(.+)")
_SECTION = re.compile(r"\.section\s++(.+)")
_ARCH = re.compile(
    r"(?:code for |arch = |\.target\s+)sm_(\d{2,3}[af]?)|\.headerflags.{0,200}?EF_CUDA_SM(\d{2,3})\b"
)
_OLD_ARCH = re.compile(r"sm_[1-6]\d")
_REGISTER_COUNT = re.compile(r"SHI_REGISTERS=(\d{1,3})")
_SOURCE = re.compile(r'//## File "([^"]*)", line (\d{1,9})')
_PLAIN_LABEL = re.compile(r"[\w.$]+")
_END_OF_FUNCTION = ("....", "Fatbin ", "code for ")


class Draft:
    """A function whose lines are still coming."""

    def __init__(self, name: str, arch: str | None) -> None:
        self.name, self.arch = name, arch
        self.rows: list[tuple[int, Operation, str | None]] = []
        self.controls: dict[int, int] = {}
        self.labels: dict[str, int] = {}
        self.unparsed: list[str] = []
        self.registers: int | None = None
        self.source: str | None = None

    def add(self, line: str, address: int | None = None) -> None:
        if found := _ADDRESS.match(line):
            address, line = int(found[1], 16), line[found.end() :].lstrip()
        bits, line = control.from_prefix(line) or (None, line)
        if line.startswith((".", "/*")):
            return  # data, such as a jump table
        body, semicolon, _ = line.partition(";")
        op = decode((body if semicolon else body.partition("/*")[0]).strip("{} \t"))
        is_marked = address is not None or bits is not None
        # Without an address, only a semicolon or a known opcode tells code from prose.
        if op is not None and (is_marked or semicolon or op.family is not Family.UNKNOWN):
            if address is None:
                address = self.rows[-1][0] + _INSTRUCTION_BYTES if self.rows else 0
            if bits is not None:
                self.controls[len(self.rows)] = bits
            self.rows.append((address, op, self.source))
        elif is_marked or (semicolon and self.rows):
            self.unparsed.append(line)

    def finish(self) -> Function:
        # Before sm_70, control codes stand in words of their own, in another layout.
        controls = {} if _OLD_ARCH.fullmatch(self.arch or "") else self.controls
        bits = zip(map(controls.get, range(len(self.rows))))
        instructions = tuple(map(tuple.__new__, repeat(Instruction), map(add, self.rows, bits)))
        transfers = [op for _, op, _ in self.rows if op.targets]
        labels = dict(self.labels)
        if wanted := {target for op in transfers for target in op.targets} - labels.keys():
            index_at = {row[0]: index for index, row in reversed(list(enumerate(self.rows)))}
            addresses = {target: int(target, 16) for target in wanted if re.fullmatch(r"0x[0-9a-f]+", target)}
            labels.update({target: index_at[at] for target, at in addresses.items() if at in index_at})
        return Function(
            name=self.name,
            arch=self.arch,
            language=Language.SASS,
            instructions=instructions,
            labels=labels,
            unparsed=tuple(self.unparsed),
            truncated=self.name != FRAGMENT and self._is_cut_short(transfers, labels),
            registers=self.registers,
        )

    def _is_cut_short(self, transfers: list[Operation], labels: dict[str, int]) -> bool:
        last = next((op for _, op, _ in reversed(self.rows) if op.family is not Family.NOP), None)
        if last is None or last.conditional or last.transfer in (Transfer.NEXT, Transfer.CALL):
            return True
        # Only an absolute call may lead outside the function.
        inner = (op for op in transfers if op.transfer is not Transfer.CALL or "NOINC" in op.modifiers)
        return any(
            labels.get(target, len(self.rows)) >= len(self.rows)
            for op in inner
            if "ABS" not in op.modifiers
            for target in op.targets
        )


def looks_like_code(fragment: Function) -> bool:
    """Other languages have words and semicolons too, so most of a fragment must be known instructions."""
    known = sum(
        each.op.family is not Family.UNKNOWN and bool(each.op.operands) for each in fragment.instructions
    )
    unknown = sum(each.op.family is Family.UNKNOWN for each in fragment.instructions)
    return known > 0 and known >= unknown + len(fragment.unparsed)


def parse_sass(lines: Iterable[str], wanted: Wanted = lambda name, arch: True) -> Iterator[Function]:
    """Yield each function as it ends, so that a large dump never sits in memory whole.

    A named function that is not `wanted` is passed over without being decoded.
    """
    headless: Function | None = None
    for draft in _drafts(lines, wanted):
        if draft.name == FRAGMENT:
            headless = fragment if looks_like_code(fragment := draft.finish()) else headless
            continue
        if headless is not None:
            yield replace(headless, truncated=True)
            headless = None
        yield draft.finish()
    if headless is not None:
        yield headless


def _drafts(lines: Iterable[str], wanted: Wanted) -> Iterator[Draft]:
    arch: str | None = None
    draft: Draft | None = Draft(FRAGMENT, None)
    usual = _USUAL_LINE.match
    for raw in lines:
        if draft is None:
            if "/*" in raw:
                continue
        elif found := usual(raw):
            address, text, second_word = found.groups()
            if second_word:
                draft.controls[len(draft.rows) - 1] = control.from_encoding(second_word)
                continue
            if op := decode(text):
                draft.rows.append((int(address, 16), op, draft.source))
                continue
        line = raw.strip()
        if line.startswith("//"):
            if draft is not None and (position := _SOURCE.match(line)) and ".nv_debug" not in position[1]:
                draft.source = source_position(position[1], position[2])
            continue
        if not (line := line.partition("//")[0].rstrip()):
            continue
        name = _function_name(line)
        if name is not None or line.startswith(_END_OF_FUNCTION):
            if draft is not None and line.startswith("....") and not draft.rows:
                continue  # an ellipsis above a pasted excerpt
            if draft is not None:
                yield draft
            draft = Draft(name, arch) if name and wanted(name, arch) else None
        if stated := _ARCH.match(line):
            # The header flags leave out the "a" of sm_90a.
            if stated[1] or not (arch or "").startswith(f"sm_{stated[2]}"):
                arch = f"sm_{stated[1] or stated[2]}"
            if draft is not None and not draft.rows:
                draft.arch = arch
        elif draft is not None and name is None:
            _read_body_line(draft, line)
    if draft is not None:
        yield draft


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
        draft.labels[line[:-1]] = len(draft.rows)
        # An excerpt of nvdisasm's output, or what Compiler Explorer shows, names its function by a label.
        if draft.name == FRAGMENT and not draft.rows and line.startswith(".text."):
            draft.name = line[:-1].removeprefix(".text.")
    elif colon and _PLAIN_LABEL.fullmatch(label) and rest[:1].isspace():
        draft.labels[label] = len(draft.rows)
        draft.add(rest.strip())
    elif count := _REGISTER_COUNT.search(line):
        draft.registers = int(count[1])
    else:
        draft.add(line)
