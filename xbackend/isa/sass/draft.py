"""Assemble one SASS function from its lines, and notice what is missing from it."""

import re
from collections.abc import Iterator
from itertools import pairwise, repeat
from operator import add

from xbackend.isa.instruction import FRAGMENT, Family, Function, Instruction, Language, Operation, Transfer
from xbackend.isa.sass import control
from xbackend.isa.sass.operation import decode

_INSTRUCTION_BYTES = 16
_STACK_POINTER = ("R1",)
# As nvdisasm and cuobjdump print it, or cuda-gdb.
_ADDRESS = re.compile(r"/\* ?([0-9a-fA-F]{4,16}) ?\*/|(?:=> )?0x([0-9a-f]{4,16}) <[^>]{0,4096}>:")
_NUMERIC_TARGET = re.compile(r"0x[0-9a-f]+")
# C++ headers, and the files of Triton's and Inductor's own device functions.
_IN_A_HEADER = re.compile(
    r"(?:\.h|\.hpp|(?:^|/)[^./]*"
    r"|^(?:(?:language|extra|cuda|runtime)/)*(?:standard|random|libdevice|triton_helpers)\.py):\d+$"
)
_OLD_ARCH = re.compile(r"sm_[1-6]\d")


class Draft:
    """A function that is still being read."""

    def __init__(self, name: str, arch: str | None) -> None:
        self.name, self.arch = name, arch
        self.rows: list[tuple[int, Operation, str | None]] = []
        self.controls: dict[int, int] = {}
        self.labels: dict[str, int] = {}
        self.unparsed: list[str] = []
        self.registers: int | None = None
        self.source: str | None = None
        self.has_addresses = False
        self._callers_follow = False

    def note_source(self, source: str, is_inlined: bool) -> None:
        """Set the source line of the instructions that follow.

        Inlined code lists its frames from the innermost out. The first outside a header is kept, so that an
        atomic points at the line that called atomicAdd.
        """
        if not self._callers_follow or _IN_A_HEADER.search(self.source or ""):
            self.source = source
        self._callers_follow = is_inlined

    def add(self, line: str, address: int | None = None) -> None:
        if found := _ADDRESS.match(line):
            address, line = int(found[1] or found[2], 16), line[found.end() :].lstrip()
        self.has_addresses |= address is not None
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

    def split_at_names(self) -> Iterator["Draft"]:
        """Split a fragment into functions at the bare labels with which Compiler Explorer opens each.

        No branch leads to such a label, and the stack pointer's set-up or the last function's padding is
        beside it.
        """
        ops = [op for _, op, _ in self.rows]
        targets = {target for op in ops if op.transfer is not Transfer.CALL for target in op.targets}
        names = {
            index: label
            for label, index in self.labels.items()
            if index < len(ops) and label not in targets and not label.startswith((".", "$"))
            if ops[index].defs == _STACK_POINTER or (index and ops[index - 1].family is Family.NOP)
        }
        for start, stop in pairwise(sorted({0, *names, len(ops)})):
            part = Draft(names.get(start, self.name), self.arch)
            part.rows, part.has_addresses = self.rows[start:stop], self.has_addresses
            part.unparsed = self.unparsed
            part.controls = {
                index - start: self.controls[index] for index in range(start, stop) if index in self.controls
            }
            part.labels = {
                label: index - start for label, index in self.labels.items() if start <= index <= stop
            }
            yield part

    def finish(self) -> Function:
        branches = [op for _, op, _ in self.rows if op.targets]
        numeric = {
            t for op in branches for t in op.targets if t not in self.labels and _NUMERIC_TARGET.fullmatch(t)
        }
        is_placed = self.has_addresses or self._infer_addresses(numeric)
        labels = dict(self.labels)
        if numeric and is_placed:
            index_at = {row[0]: index for index, row in reversed(list(enumerate(self.rows)))}
            labels.update(
                {target: index_at[int(target, 16)] for target in numeric if int(target, 16) in index_at}
            )
        self._clear_source_of_padding(labels)
        # Before sm_70, control codes stand in words of their own, in another layout.
        is_old = bool(_OLD_ARCH.fullmatch(self.arch or ""))
        bits = zip(map(({} if is_old else self.controls).get, range(len(self.rows))))
        return Function(
            name=self.name,
            arch=self.arch,
            language=Language.SASS,
            instructions=tuple(map(tuple.__new__, repeat(Instruction), map(add, self.rows, bits))),
            labels=labels,
            unparsed=tuple(self.unparsed),
            truncated=self.name != FRAGMENT and self._is_cut_short(branches, labels),
            registers=self.registers,
            gaps=self._gaps() if self.has_addresses and not is_old else (),
            lacks_addresses=bool(numeric) and not is_placed,
        )

    def _clear_source_of_padding(self, labels: dict[str, int]) -> None:
        """The closing self-branch and the NOPs after it never run, and only inherit the last source line."""
        for index in reversed(range(len(self.rows))):
            address, op, _ = self.rows[index]
            is_trap = op.opcode == "BRA" and not op.conditional and index in map(labels.get, op.targets)
            if op.family is not Family.NOP and not is_trap:
                return
            self.rows[index] = (address, op, None)

    def _infer_addresses(self, numeric_targets: set[str]) -> bool:
        """Give addresses to a listing that has none, and return whether that was possible.

        A whole function starts at 0. In a fragment, the closing self-branch names its own address.
        """
        if not self.rows or not numeric_targets:
            return True
        base = self.rows[0][0]
        if self.name == FRAGMENT and self.rows[0][1].defs != _STACK_POINTER and numeric_targets != {"0x0"}:
            code = [row for row in self.rows if row[1].family is not Family.NOP]
            closes = len(code) > 1 and not any(
                op.conditional or op.transfer is Transfer.NEXT for _, op, _ in code[-2:]
            )
            if not (closes and code[-1][1].targets and code[-1][1].targets[0] in numeric_targets):
                return False
            base = code[-1][0] - int(code[-1][1].targets[0], 16)
        self.rows = [(address - base, op, source) for address, op, source in self.rows]
        return True

    def _gaps(self) -> tuple[int, ...]:
        addresses = [row[0] for row in self.rows]
        if not addresses or addresses == list(range(addresses[0], addresses[0] + 16 * len(addresses), 16)):
            return ()
        present = set(addresses)
        return tuple(
            index
            for index, (address, following) in enumerate(pairwise(addresses))
            if following - address > _INSTRUCTION_BYTES and address + _INSTRUCTION_BYTES not in present
        )

    def _is_cut_short(self, branches: list[Operation], labels: dict[str, int]) -> bool:
        last = next((op for _, op, _ in reversed(self.rows) if op.family is not Family.NOP), None)
        if last is None or last.conditional or last.transfer in (Transfer.NEXT, Transfer.CALL):
            return True
        # Only an absolute call may lead outside the function.
        inner = (op for op in branches if op.transfer is not Transfer.CALL or "NOINC" in op.modifiers)
        return any(
            labels.get(target, len(self.rows)) >= len(self.rows)
            for op in inner
            if "ABS" not in op.modifiers
            for target in op.targets
        )
