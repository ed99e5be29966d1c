"""Split a SASS listing into functions: cuobjdump, nvdisasm, Triton's form, or a bare fragment."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xbackend.isa.instruction import Family, Function, Instruction, Language, Transfer
from xbackend.isa.sass_operation import decode
from xbackend.isa.text import source_position

FRAGMENT = "(fragment)"
_INSTRUCTION_BYTES = 16

_ADDRESS = re.compile(r"/\*([0-9a-fA-F]{4,16})\*/")
_CONTROL_PREFIX = re.compile(r"[-0-9a-f]{2}:[-0-9]:[-0-9]:[-Y]:[0-9a-f]{1,2}\s")
_FUNCTION = re.compile(r"Function ?: ?(.+)")
_SECTION = re.compile(r"\.section\s+(.+)")
_ARCH = re.compile(
    r"(?:code for |arch = |\.target\s+)sm_(\d{2,3}[af]?)|\.headerflags.{0,200}?EF_CUDA_SM(\d{2,3})\b"
)
_REGISTER_COUNT = re.compile(r"SHI_REGISTERS=(\d{1,3})")
_SOURCE = re.compile(r'//## File "([^"]*)", line (\d{1,9})')
_PLAIN_LABEL = re.compile(r"[\w.$]+")
_END_OF_FUNCTION = ("....", "Fatbin ", "code for ")


@dataclass
class _Draft:
    name: str
    arch: str | None
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    unparsed: list[str] = field(default_factory=list)
    registers: int | None = None
    is_kernel: bool = True
    source: str | None = None

    def add(self, line: str) -> None:
        address = None
        if found := _ADDRESS.match(line):
            address, line = int(found[1], 16), line[found.end() :].lstrip()
        elif found := _CONTROL_PREFIX.match(line):
            line = line[found.end() :]
        if line.startswith("."):
            return  # data, such as a jump table
        body, semicolon, _ = line.partition(";")
        if not semicolon:
            body = body.partition("/*")[0]
        op = decode(" ".join(body.strip("{} \t").split()))
        # Without an address, only a semicolon or a known opcode tells code from prose.
        if op is not None and (found or semicolon or (op.family is not Family.UNKNOWN and op.operands)):
            if address is None:
                address = self.instructions[-1].address + _INSTRUCTION_BYTES if self.instructions else 0
            self.instructions.append(Instruction(address, op, self.source))
        elif found or (semicolon and self.instructions):
            self.unparsed.append(line)

    def finish(self) -> Function:
        labels = dict(self.labels)
        wanted = {target for instruction in self.instructions for target in instruction.op.targets}
        for index, instruction in enumerate(self.instructions):
            if (address := hex(instruction.address)) in wanted:
                labels.setdefault(address, index)
        return Function(
            name=self.name,
            arch=self.arch,
            language=Language.SASS,
            instructions=tuple(self.instructions),
            labels=labels,
            unparsed=tuple(self.unparsed),
            truncated=self.name != FRAGMENT and self._is_cut_short(labels),
            is_kernel=self.is_kernel,
            registers=self.registers,
        )

    def _is_cut_short(self, labels: dict[str, int]) -> bool:
        ops = [instruction.op for instruction in self.instructions if instruction.op.family is not Family.NOP]
        if not ops or ops[-1].conditional or ops[-1].transfer in (Transfer.NEXT, Transfer.CALL):
            return True
        return any(op.transfer is Transfer.BRANCH and not labels.keys() >= set(op.targets) for op in ops)


def parse_sass(lines: Iterable[str]) -> Iterator[Function]:
    """Yield each function as it ends, so that a large dump never sits in memory whole."""
    for draft in _drafts(lines):
        if draft.instructions or draft.name != FRAGMENT:
            yield draft.finish()


def _drafts(lines: Iterable[str]) -> Iterator[_Draft]:
    arch: str | None = None
    draft: _Draft | None = _Draft(FRAGMENT, None)
    for raw in lines:
        line = raw.strip()
        if not line or line.startswith("/* 0x"):
            continue
        if line.startswith("/*"):
            if draft is not None:
                draft.add(line)
            continue
        if line.startswith("//"):
            if draft is not None and (position := _SOURCE.match(line)) and ".nv_debug" not in position[1]:
                draft.source = source_position(position[1], position[2])
            continue
        line = line.partition("//")[0].rstrip()
        name = _function_name(line)
        if name is not None or line.startswith(_END_OF_FUNCTION):
            if draft is not None:
                yield draft
            draft = _Draft(name, arch) if name else None
        if stated := _ARCH.match(line):
            # The header flags leave out the "a" of sm_90a.
            if stated[1] or not (arch or "").startswith(f"sm_{stated[2]}"):
                arch = f"sm_{stated[1] or stated[2]}"
            if draft is not None and not draft.instructions:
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


def _read_body_line(draft: _Draft, line: str) -> None:
    label, colon, rest = line.partition(":")
    if line.endswith(":"):
        draft.labels[line[:-1]] = len(draft.instructions)
    elif colon and _PLAIN_LABEL.fullmatch(label) and rest[:1].isspace():
        draft.labels[label] = len(draft.instructions)
        draft.add(rest.strip())
    elif count := _REGISTER_COUNT.search(line):
        draft.registers = int(count[1])
    else:
        draft.add(line)
