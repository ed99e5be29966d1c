"""A function together with the structure that every analysis shares."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from xbackend.analysis.addresses.lanes import Lanes
from xbackend.analysis.addresses.memory import MemoryUse, in_whole_warp, memory_uses
from xbackend.analysis.chains.recurrences import Region, loop_region
from xbackend.analysis.flow.cfg import ControlFlow, control_flow
from xbackend.analysis.flow.definitions import Definitions
from xbackend.analysis.flow.slow_paths import slow_path_blocks
from xbackend.isa.constant_bank import launch_constants
from xbackend.isa.formulas import WARP
from xbackend.isa.instruction import Family, Function, Instruction, Language, Operation, Space
from xbackend.isa.sass.opcodes import KNOWN_ARCHITECTURES
from xbackend.model.arch import arch_number
from xbackend.model.code.shape import Pattern, format_address
from xbackend.model.code.simulation import Counts
from xbackend.model.words import count

_ONE_ROW = (WARP, 1, 1)
_HIGHER_AXES = {"SR_TID.Y": 1, "%tid.y": 1, "SR_TID.Z": 2, "%tid.z": 2}


@dataclass(frozen=True)
class Code:
    function: Function
    flow: ControlFlow
    loops: tuple[Region, ...]
    # Reasons why no claim about this code is safe.
    doubts: tuple[str, ...]
    # False for an architecture outside the tables, whose code is only counted.
    understood: bool
    # From the launch, if it is known: each integer parameter's value, and the block's three sizes.
    arguments: tuple[int | None, ...] = ()
    block: tuple[int, ...] = ()
    # If not empty, the only accesses that `memory` holds.
    focus: frozenset[int] = frozenset()
    # What a simulated launch counted, for the accesses that it settles.
    counts: Mapping[int, Counts] = field(default_factory=dict)

    @property
    def is_ptx(self) -> bool:
        return self.function.language is Language.PTX

    @property
    def gaps(self) -> list[int]:
        """Positions after which code is missing from a loop, or from a function that has none."""
        return [gap for gap in self.function.gaps if not self.flow.loops or self.flow.loop_at(gap)]

    def place(self, address: int) -> str:
        return format_address(self.function.language, address)

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self.function, self.flow)

    @cached_property
    def ops(self) -> list[Operation]:
        return self.function.ops

    @cached_property
    def slow_blocks(self) -> set[int]:
        """The blocks of math slow paths."""
        return slow_path_blocks(self.definitions, self.flow)

    @cached_property
    def lanes(self) -> Lanes:
        """The values in each lane.

        If the block's shape is unknown, threadIdx.x runs through the whole warp.
        """
        return self._lanes_in(self.block or _ONE_ROW)

    @cached_property
    def symbolic_lanes(self) -> Lanes:
        """Like `lanes`, but every parameter stays a symbol, even one whose value was given."""
        return Lanes(self.definitions, self.flow, {}, _ONE_ROW) if self.arguments else self.lanes

    def _lanes_in(self, block: Sequence[int]) -> Lanes:
        constants = launch_constants(self.function, self.arguments, self.block)
        return Lanes(self.definitions, self.flow, constants, block)

    @cached_property
    def higher_axes(self) -> dict[int, int]:
        """The instructions that read threadIdx.y or z, each with its axis."""
        families = (Family.MOVE, Family.CONVERT) if self.is_ptx else (Family.SYSTEM,)
        return {
            position: _HIGHER_AXES[source]
            for position in self.positions(*families)
            for source in self.ops[position].sources
            if source in _HIGHER_AXES
        }

    @property
    def lacks_block(self) -> bool:
        """Whether the code reads threadIdx.y or z and the block's shape, which it then needs, is unknown."""
        return bool(self.higher_axes) and not self.block

    def at_width(self, width: int, focus: frozenset[int] = frozenset()) -> "Code":
        """The same code in a block of this width, with the warp's other lanes along the next axis in use."""
        rows = WARP // width
        block = (width, rows, 1) if 1 in self.higher_axes.values() else (width, 1, rows)
        other = replace(self, block=block, focus=focus)
        vars(other).update(definitions=self.definitions, _by_family=self._by_family)
        return other

    def counted(self, counts: Mapping[int, Counts]) -> "Code":
        """The same code with these counts, and with all that was worked out so far."""
        other = replace(self, counts=counts)
        vars(other).update(vars(self) | {"counts": counts})
        return other

    @cached_property
    def widest(self) -> "Code":
        """The same code in a block whose rows fill a warp."""
        other = self.at_width(WARP)
        vars(other).update(lanes=self.lanes, memory=[in_whole_warp(use, self.lanes) for use in self.memory])
        return other

    @cached_property
    def memory(self) -> list[MemoryUse]:
        """Global, shared and generic accesses."""
        if not self.understood:
            return []
        # A block with a second dimension is often only 16 threads wide.
        width = WARP // 2 if self.lacks_block else WARP
        uses = memory_uses(self.definitions, self.flow, self.lanes, width, self.focus)
        if not self.block or self.block[0] >= WARP or all(use.needs is None for use in uses):
            return uses
        # Where the rows lie an unknown stride apart, the first row still tells something.
        rows = memory_uses(self.definitions, self.flow, self._lanes_in(_ONE_ROW), self.block[0], self.focus)
        return [
            replace(row, needs=use.needs) if use.needs is not None and row.pattern is Pattern.STRIDED else use
            for use, row in zip(uses, rows, strict=True)
        ]

    @cached_property
    def shared(self) -> dict[int, MemoryUse]:
        """The accesses to shared memory, by position."""
        return {use.position: use for use in self.memory if use.op.space is Space.SHARED}

    @cached_property
    def _by_family(self) -> dict[Family, list[int]]:
        positions: defaultdict[Family, list[int]] = defaultdict(list)
        for position, op in enumerate(self.ops):
            if not op.never_runs:
                positions[op.family].append(position)
        return positions

    def positions(self, *families: Family) -> list[int]:
        return sorted(chain.from_iterable(self._by_family.get(family, ()) for family in families))

    def at(self, positions: Iterable[int]) -> list[Instruction]:
        return list(map(self.function.instructions.__getitem__, positions))


def study(function: Function, arguments: Sequence[int | None] = (), block: Sequence[int] = ()) -> Code:
    """Find a function's control flow and loops, and any reasons to doubt its listing."""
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
            f"{count(len(function.unparsed), 'line')} could not be read, "
            f"the first: {function.unparsed[0][:80]}"
        )
    return Code(function, flow, loops, tuple(doubts), understood, tuple(arguments), tuple(block))
