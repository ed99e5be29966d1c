"""What the rules know of a predicted launch, and what a mend makes of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xbackend.analysis.code import Code
from xbackend.analysis.hazards.base import Finding
from xbackend.isa.formulas import WARP
from xbackend.isa.instruction import GLOBAL_SPACES, Family
from xbackend.isa.resources import Resources
from xbackend.model.card import Card
from xbackend.model.code.alignment import FindLostVectors
from xbackend.model.code.cost import PredictedTime
from xbackend.model.code.occupancy import Occupancy, occupancy
from xbackend.model.code.simulation import InstructionCounts, SimulatedLaunch
from xbackend.predicting.workload import Workload
from xbackend.simulating.program import INSTRUCTION_BYTES


@dataclass(frozen=True)
class Launched:
    """An instruction's position in `code` is its place in `workload`."""

    code: Code
    resources: Resources
    launch: SimulatedLaunch
    predicted: PredictedTime
    workload: Workload
    card: Card
    find_lost_vectors: FindLostVectors

    @cached_property
    def counts(self) -> Mapping[int, InstructionCounts]:
        """Of the kernel's own instructions that ran."""
        places = ((each.address // INSTRUCTION_BYTES, each) for each in self.launch.by_instruction)
        return {place: each for place, each in places if place < len(self.code.ops)}

    @cached_property
    def global_accesses(self) -> list[int]:
        """The loads, stores and atomics that reached global memory."""
        accesses = self.code.positions(Family.LOAD, Family.STORE, Family.ATOMIC)
        return [
            each
            for each in self.ran(accesses)
            if self.code.ops[each].space in GLOBAL_SPACES and self.counts[each].global_sectors
        ]

    @property
    def multiprocessors(self) -> int:
        return int(self.card.values.multiprocessors)

    def ran(self, positions: Iterable[int]) -> list[int]:
        return sorted(self.counts.keys() & set(positions))

    def times(self, position: int) -> float:
        """How often an average warp executes the instruction."""
        demand = self.workload.demands.get(position)
        return demand.executions / self.workload.warps_per_block if demand else 0.0

    def costliest(self, positions: Iterable[int]) -> list[int]:
        return sorted(self.ran(positions), key=lambda each: -(self.counts[each].time_us or 0))

    def held(self, warps: int = 0, registers: int = 0, merged: int = 1) -> Occupancy:
        """The occupancy, or what it would be with other warps or registers, or with so many blocks as one."""
        found = occupancy(
            self.card.arch,
            (warps or self.workload.warps_per_block) * merged * WARP,
            registers or self.resources.registers or 1,
            (self.launch.launch.shared_bytes or 0) * merged,
        )
        assert found, "every card's architecture is in the table"
        return found


class Mended(NamedTuple):
    """The launch as it would be without a hazard."""

    workload: Workload
    # The constants to predict it with, if not the card's own.
    card: Card | None = None
    # How many times its work the whole launch is.
    work: float = 1.0


class Advisory(NamedTuple):
    """A finding that rests on a launch, and the launch without it."""

    finding: Finding
    mended: Mended
