"""What a launch asks of the GPU. To price a change, alter this and predict again."""

from collections.abc import Mapping
from dataclasses import dataclass

from xbackend.analysis.addresses.traffic import LINE_BYTES
from xbackend.isa.instruction import Instruction
from xbackend.model.arch import SECTOR_BYTES
from xbackend.predicting.paths import Paths

SECTORS_A_LINE = LINE_BYTES // SECTOR_BYTES


@dataclass(frozen=True, kw_only=True)
class Demand:
    """One instruction's needs. Apart from `executions`, each is the mean for one execution by one warp."""

    instruction: Instruction
    # In an average block.
    executions: float
    # The share of those that are issued. The others cost nothing, as if the instruction were not there.
    kept: float = 1.0
    # The FLOPs of a tensor-core product, and their type as `Counts.flops` names it.
    tensor_flops: float = 0.0
    tensor_type: str = ""
    # Passes through the banks for shared memory and for L1, and the lines that L1 looks up.
    shared_passes: float = 0.0
    l1_passes: float = 0.0
    l1_lines: float = 0.0
    # The passes for shared memory if its banks never conflicted.
    ideal_shared_passes: float = 0.0
    # A constant load takes a pass for each address in the warp.
    constant_passes: float = 1.0
    # What goes on to L2: requests for a line, and their sectors.
    l2_requests: float = 0.0
    l2_read_sectors: float = 0.0
    l2_write_sectors: float = 0.0
    # The written sectors that it fills only in part.
    l2_partial_sectors: float = 0.0
    # The share of its reads from L2 that other blocks make at about the same time.
    in_common: float = 0.0
    dram_read_bytes: float = 0.0
    dram_write_bytes: float = 0.0
    # How far its DRAM traffic lies apart: 0 if dense, 1 for lone fetches, and more for smaller pieces.
    scattered: float = 0.0
    # The shares of its executions that wait for L2, and of those that wait for DRAM too.
    waits_for_l2: float = 0.0
    waits_for_dram: float = 0.0
    # The share of a local store's executions that find their line still being fetched.
    meets_a_fetch: float = 0.0
    # A global atomic's passes over a sector, and those at L2's busiest unit and on its busiest sector.
    atomic_passes: float = 0.0
    contended_passes: float = 0.0
    chained_passes: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A launch on one card, whose caches decided its demands."""

    blocks: int
    # Of an oversized grid: those that only start and end. They are not among `blocks`.
    idle_blocks: int = 0
    warps_per_block: int
    # How many blocks a multiprocessor can hold at once.
    resident_blocks: int
    # By the instruction's place in the code. Only those that were executed.
    demands: Mapping[int, Demand]
    paths: Paths
    # For some blocks: how far into the grid each lies, from 0 to 1, and the instructions of its longest warp.
    longest_warps: tuple[tuple[float, int], ...] = ()

    @property
    def block_instructions(self) -> float:
        """The warp instructions of an average block, as it was simulated."""
        return sum(each.executions for each in self.demands.values())
