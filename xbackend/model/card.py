"""A GPU as the time model sees it: its constants, and where each comes from."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Constants:
    """Plain numbers are cycles. `_lanes`, `_flops` and `_bytes_a_cycle` are for one multiprocessor."""

    multiprocessors: float
    clock_ghz: float
    # L1 with shared memory in one multiprocessor, and all of L2.
    l1_bytes: float
    l2_bytes: float
    # The shares of L2 that keep data for reuse, and that still hold unwritten data when a launch ends.
    l2_reuse_share: float
    l2_dirty_share: float

    # An empty launch, and the interval between two blocks' starts on the whole GPU.
    launch_us: float
    block_start_ns: float
    # From a block's end to the first instruction of the next in its place, and more for each of its warps.
    block_turnover: float
    warp_start: float
    # For each instruction of a long kernel, when a multiprocessor first fetches it.
    first_fetch: float
    branch: float
    barrier: float
    # For how long a multiply with a 64-bit result keeps its pipe.
    wide_multiply: float
    # For how long that multiply and an FP64 instruction keep the scheduler from issuing.
    wide_issue: float
    fp64_issue: float
    # The issue slots lost to each register that a load or a special function writes when it is done.
    late_result: float
    # Between two loads of a constant or of a special register by one scheduler.
    constant_interval: float

    fp32_lanes: float
    fp16_lanes: float
    fp64_lanes: float
    integer_lanes: float
    special_lanes: float
    tensor_fp16_flops: float
    tensor_tf32_flops: float
    tensor_8bit_flops: float
    tensor_fp64_flops: float
    # The shares of those peaks that products by one warp (mma) and by a warpgroup (wgmma) sustain.
    warp_product_share: float
    group_product_share: float
    group_product_latency: float

    special_latency: float
    constant_latency: float
    shared_latency: float
    l1_latency: float
    l2_latency: float
    # The more for a request of twice the lines, since it waits for the slowest.
    l2_spread: float
    # Beyond L2's latency: DRAM when it is idle, and the mean wait for it when it is half busy.
    dram_latency_ns: float
    dram_queue_ns: float
    # The mean of the part of that latency that varies even when it is idle.
    dram_jitter_ns: float
    # How much later the last of all multiprocessors ends than an average one, if they read from DRAM.
    slowest_read_ns: float
    # Beyond the latency of its loads.
    bulk_copy_latency: float
    # The more for a copy through a tensor map.
    tensor_map_latency: float

    # The least in the load and store unit for a shared access, for one through L1, and for a shuffle.
    shared_issue: float
    l1_issue: float
    shuffle: float
    # For each pass through the banks by a shared atomic, and for each line that L1 looks up.
    shared_atomic: float
    l1_line: float
    # For writing a line that has come from L2.
    l1_fill: float
    # Between a multiprocessor and L2: data each way, and the cycles of each request for a line.
    port_read_bytes_a_cycle: float
    port_write_bytes_a_cycle: float
    port_request: float
    l2_read_gb_s: float
    l2_write_gb_s: float
    # The least for a request, on the whole of L2.
    l2_read_request_ns: float
    l2_write_request_ns: float
    # Of the reads that blocks of one wave have in common, the share that is merged on the way to L2.
    l2_merged_share: float
    # What writing a part of a sector costs, over writing all of it.
    partial_sector_share: float
    # For each atomic pass over a sector: on the whole of L2, and where all meet in one place.
    atomic_ns: float
    contended_atomic_ns: float
    # Between two float additions to one sector.
    float_atomic_ns: float

    # DRAM's published peak; the shares of it that reads and writes reach, and an even mix of the two.
    dram_gb_s: float
    dram_read_share: float
    dram_write_share: float
    dram_mixed_share: float
    # How many times as long a piece takes that is fetched or written apart from its neighbours.
    dram_scatter: float
    # The least that one miss of L2 fetches.
    dram_fetch_bytes: float


@dataclass(frozen=True)
class Constant:
    value: float
    # How it was found, such as "published" or "measured".
    origin: str


@dataclass(frozen=True, kw_only=True)
class Card:
    name: str
    arch: str
    # Whether its constants come from measurements of this very card.
    calibrated: bool
    # The relative error that four of five predictions stay within.
    error: float
    # The card whose constants serve where this one states none.
    base: str = ""
    # Where and when its figures were obtained.
    source: str = ""
    constants: Mapping[str, Constant] = field(default_factory=dict)
    # Factors for constants of the base, so that these follow when the base is calibrated again.
    scaled: Mapping[str, Constant] = field(default_factory=dict)

    @functools.cached_property
    def values(self) -> Constants:
        return Constants(**{name: each.value for name, each in self.constants.items()})
