"""A function together with the structure that every analysis shares."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from xbackend.analysis.cfg import ControlFlow, control_flow
from xbackend.analysis.definitions import Definitions
from xbackend.analysis.lanes import Lanes
from xbackend.analysis.memory import MemoryUse, memory_uses
from xbackend.analysis.recurrences import Region, loop_region
from xbackend.isa.instruction import Family, Function, Instruction, Language, Operation
from xbackend.isa.sass_opcodes import KNOWN_ARCHITECTURES
from xbackend.model.arch import arch_number
from xbackend.model.shape import format_address


@dataclass(frozen=True)
class Code:
    function: Function
    flow: ControlFlow
    loops: tuple[Region, ...]
    # Reasons why no claim about this code is safe.
    doubts: tuple[str, ...]
    # False for an architecture outside the tables, whose code is only counted.
    understood: bool
    # What a known launch puts in the constant bank.
    constants: Mapping[str, int]

    @property
    def is_ptx(self) -> bool:
        return self.function.language is Language.PTX

    @property
    def gaps(self) -> list[int]:
        """Positions after which code is missing from a loop, or from a function that has none."""
        in_loop = self.flow.innermost_loop
        return [gap for gap in self.function.gaps if not in_loop or self.flow.block_of[gap] in in_loop]

    def place(self, address: int) -> str:
        return format_address(self.function.language, address)

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self.function, self.flow)

    @property
    def ops(self) -> list[Operation]:
        return self.definitions.ops

    @cached_property
    def lanes(self) -> Lanes:
        return Lanes(self.definitions, self.flow, self.constants)

    @cached_property
    def memory(self) -> list[MemoryUse]:
        """Global, shared and generic accesses."""
        if not self.understood:
            return []
        readers = (
            self.positions(Family.MOVE, Family.CONVERT) if self.is_ptx else self.positions(Family.SYSTEM)
        )
        specials = {source for position in readers for source in self.ops[position].sources}
        return memory_uses(self.definitions, self.flow, self.lanes, specials)

    @cached_property
    def _by_family(self) -> dict[Family, list[int]]:
        positions: defaultdict[Family, list[int]] = defaultdict(list)
        for position, op in enumerate(self.ops):
            if not op.never_runs:
                positions[op.family].append(position)
        return positions

    def positions(self, *families: Family) -> list[int]:
        return sorted(position for family in families for position in self._by_family.get(family, ()))

    def at(self, positions: Iterable[int]) -> list[Instruction]:
        return [self.function.instructions[position] for position in positions]


def study(function: Function, constants: Mapping[str, int] | None = None) -> Code:
    flow, arch = control_flow(function), function.arch
    understood = function.language is Language.PTX or not arch or arch_number(arch) in KNOWN_ARCHITECTURES
    loops = tuple(loop_region(function, flow, loop) for loop in flow.loops) if understood else ()
    doubts = []
    if not understood:
        doubts.append(f"the opcode tables do not cover {arch}, so its code is only counted")
    if not function.instructions and not function.truncated:
        doubts.append("the file holds no code for it")
    if function.truncated:
        doubts.append("the listing is truncated; dump the kernel again")
    if function.lacks_addresses:
        doubts.append("its branches name addresses that the listing leaves out; include the address column")
    if function.unparsed:
        doubts.append(
            f"{len(function.unparsed)} line(s) could not be read, the first: {function.unparsed[0][:80]}"
        )
    return Code(function, flow, loops, tuple(doubts), understood, constants or {})
