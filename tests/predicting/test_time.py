"""The time model, on launches whose answer follows from the card's own constants."""

from pathlib import Path

import numpy as np
import pytest

from tests.helpers import exhaustive, nvcc
from xbackend.model.code.cost import Limiter
from xbackend.predicting.launch import predict_launch
from xbackend.simulating.configuration import Configuration
from xbackend.simulating.program import load_program
from xbackend.toolchain.cards import card_named
from xbackend.toolchain.disassemble import disassemble

pytestmark = pytest.mark.compiles
SOURCE = Path(__file__).with_name("timed.cu").read_text()
H100, MIB = card_named("h100"), 1 << 20
CARD = H100.values


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    path = nvcc(tmp_path_factory.mktemp("timed"), SOURCE, "-lineinfo")
    cubin, listing = path.read_bytes(), disassemble(path)

    def run(kernel, grid, block, *arguments, card=H100, sample=True):
        sizes = ((*each, 1) if isinstance(each, tuple) else (each, 1, 1) for each in (grid, block))
        values = [np.int32(each) if isinstance(each, int) else each for each in arguments]
        program = load_program(cubin, kernel, listing)
        return predict_launch(program, Configuration(*sizes), values, card, sample=sample, effort=0.1).launch

    return run


def zeros(mebibytes):
    return np.zeros(int(mebibytes * MIB), np.uint8)


def running_cycles(launched):
    return (launched.predicted.time_us - CARD.launch_us) * CARD.clock_ghz * 1e3


def test_a_wide_copy_runs_at_drams_rate_on_each_card(launch):
    first, second = (
        launch("copy", 1 << 16, 256, zeros(256), zeros(256), card=card).predicted
        for card in (H100, card_named("h200"))
    )
    assert (first.limiter, first.gpu, first.calibrated, second.calibrated) == ("dram", "H100", True, False)
    assert first.dram_bytes == pytest.approx(512 * MIB, rel=0.01) == first.l2_bytes
    assert 0.85 < first.dram_bytes / first.time_us / 1e3 / CARD.dram_gb_s < 1
    assert 1.25 < first.time_us / second.time_us < 1.45


def test_tiny_launches_and_tiny_blocks_have_their_own_limits(launch):
    one = launch("count", 1, 32, zeros(1), 32).predicted
    assert one.limiter is Limiter.LAUNCH and CARD.launch_us < one.time_us < 2 * CARD.launch_us
    many = launch("strided", 1 << 20, 32, zeros(128), zeros(128), 1).predicted
    assert many.limiter is Limiter.BLOCK_STARTS
    assert many.time_us == pytest.approx((1 << 20) * CARD.block_start_ns / 1e3, rel=0.02)


@pytest.mark.parametrize(("stride", "fetched"), [(1, 4), (4, 16), (32, 64)])
def test_dram_fetches_whole_pieces_and_the_lines_add_up(launch, stride, fetched):
    launched = launch("strided", 1 << 15, 256, zeros(32 * stride), zeros(32), stride)
    assert launched.predicted.dram_bytes == pytest.approx((fetched + 4) << 23, rel=0.02)
    for parts in (launched.by_line, launched.by_instruction):
        assert sum(each.time_us for each in parts) == pytest.approx(launched.predicted.time_us, rel=1e-3)
    costliest = max(launched.by_line, key=lambda each: each.time_us)
    assert "the load" in SOURCE.splitlines()[int(costliest.source.rpartition(":")[2]) - 1]


def test_blocks_share_their_halos_and_operands_in_l2(launch):
    stencil = launch("stencil", 4094 * 16, 256, zeros(64), zeros(64), 4096).predicted
    assert stencil.dram_bytes == pytest.approx(128 * MIB, rel=0.05) and stencil.l2_bytes > 240 * MIB
    product = launch("product", (32, 128), (32, 8), zeros(4), zeros(4), zeros(4), 1024).predicted
    assert product.dram_bytes == pytest.approx(12 * MIB, rel=0.1) and product.limiter is Limiter.L1


@pytest.mark.parametrize(("row_kib", "blocks", "reads"), [(8, 16384, 1), (256, 1056, 2)])
def test_a_second_pass_misses_l2_only_if_a_waves_rows_outgrow_it(launch, row_kib, blocks, reads):
    x = zeros(row_kib * blocks / 1024)
    found = launch("read_twice", blocks, 256, x, zeros(16), row_kib * 64).predicted
    assert found.dram_bytes - 1024 * blocks == pytest.approx(reads * x.nbytes, rel=0.1)


@pytest.mark.parametrize(("mebibytes", "trips_to_dram"), [(256, 100), (8, 1)])
def test_many_passes_go_to_dram_each_time_only_if_the_array_outgrows_l2(launch, mebibytes, trips_to_dram):
    found = launch("passes", 1056, 256, zeros(mebibytes), mebibytes << 16, 100).predicted
    assert found.dram_bytes == pytest.approx(2 * trips_to_dram * mebibytes * MIB, rel=0.1)


@pytest.mark.parametrize(("mebibytes", "reads"), [(128, 4), (4, 1)])
def test_rows_of_the_grid_share_an_array_only_if_it_fits_in_l2(launch, mebibytes, reads):
    found = launch("broadcast", (mebibytes << 8, 4), 256, zeros(mebibytes), zeros(4 * mebibytes)).predicted
    assert found.dram_bytes == pytest.approx((4 + reads) * mebibytes * MIB, rel=0.1)


def test_blocks_that_load_a_flag_and_leave_move_no_rows(launch):
    wanted = np.random.default_rng(0).integers(0, 2, 1 << 14, np.int32)
    found = launch("chosen_rows", len(wanted), 256, zeros(64), wanted, zeros(64)).predicted
    assert found.dram_bytes == pytest.approx(2 * 4096 * wanted.sum(), rel=0.15)


@pytest.mark.parametrize("table_mib", [4, *exhaustive(1024)])
def test_a_gather_fetches_its_table_once_or_a_piece_for_each_lane(launch, table_mib):
    index = np.random.default_rng(0).integers(0, table_mib * MIB // 4, 1 << 21, np.int32)
    found = launch("gather", 1 << 13, 256, zeros(table_mib), index, zeros(8)).predicted
    assert found.dram_bytes - 16 * MIB == pytest.approx(min(table_mib * MIB, 64 << 21), rel=0.1)


@pytest.mark.parametrize(
    ("kernel", "limiter", "lanes"), [("in_float", "fp32", 128), ("in_double", "fp64", 64)]
)
def test_arithmetic_runs_at_its_pipes_rate(launch, kernel, limiter, lanes):
    launched = launch(kernel, 132 * 8, 256, zeros(4), 4096)
    assert launched.predicted.limiter == limiter and launched.trips_skipped
    assert 1 <= running_cycles(launched) / (8 * 256 * 8 * 4096 / lanes) < 1.15


def test_one_chain_waits_for_each_link(launch):
    launched = launch("one_chain", 1, 32, zeros(1), 1 << 20)
    assert launched.predicted.limiter is Limiter.DEPENDENCIES
    assert 4 <= running_cycles(launched) / (1 << 20) < 5.5


def test_one_block_more_than_a_wave_takes_a_second(launch):
    full, over = (running_cycles(launch("in_float", blocks, 1024, zeros(2), 1024)) for blocks in (132, 133))
    assert over / full == pytest.approx(2, rel=0.08)


@pytest.mark.parametrize("grid", [1024, 1 << 16])
def test_the_idle_blocks_of_an_oversized_grid_cost_only_their_start(launch, grid):
    fitting, oversized = (
        launch("guarded", each, 256, zeros(1), 1 << 15, 256).predicted for each in (256, grid)
    )
    assert oversized.time_us == pytest.approx(fitting.time_us, rel=0.05)
    assert oversized.dram_bytes == pytest.approx(fitting.dram_bytes, rel=0.05)
    assert oversized.busy_us[Limiter.BLOCK_STARTS] == pytest.approx(
        grid * CARD.block_start_ns / 1e3, rel=0.01
    )


def test_one_long_block_sets_the_time(launch):
    trips = np.full(64, 64, np.int32)
    trips[17] = 1 << 13
    launched = launch("uneven", 64, 32, zeros(1), trips)
    assert launched.predicted.limiter is Limiter.LONGEST_BLOCK
    assert 3 < running_cycles(launched) / (1 << 13) < 7


@pytest.mark.parametrize("ways", [2, 32])
def test_a_bank_conflict_takes_a_cycle_for_each_way(launch, ways):
    launched = launch("shared_reads", 264, 1024, zeros(2), ways, 1024)
    assert launched.predicted.limiter is Limiter.SHARED
    assert running_cycles(launched) / (64 * 1024) == pytest.approx(ways, rel=0.05)


def test_atomics_on_one_address_take_turns(launch):
    few, spread = (launch("count", 4096, 256, zeros(4), bins).predicted for bins in (2, 1 << 20))
    assert few.limiter is Limiter.ATOMICS and few.time_us > 20 * spread.time_us
    assert few.time_us == pytest.approx((1 << 19) * CARD.contended_atomic_ns / 1e3, rel=0.05)


def test_float_additions_to_one_address_wait_for_each_other(launch):
    found = launch("sum", 4096, 256, zeros(1)).predicted
    assert found.time_us == pytest.approx((1 << 20) * CARD.float_atomic_ns / 1e3, rel=0.05)


def test_atomics_meet_where_neighbouring_blocks_share_their_addresses(launch):
    """The same additions, in two orders of the grid."""
    apart, together = (
        launch("column_sums", grid, 32, zeros(1), by_x).predicted
        for grid, by_x in (((7, 1 << 15), 1), ((1 << 15, 7), 0))
    )
    assert 3 < together.busy_us[Limiter.ATOMICS] / apart.busy_us[Limiter.ATOMICS] < 10


def test_a_wide_load_takes_four_passes_even_if_all_lanes_name_one_address(launch):
    launched = launch("same_quads", 264, 1024, zeros(1), zeros(2), 1024, 0)
    assert launched.predicted.limiter is Limiter.L1
    busy_cycles = launched.predicted.busy_us[Limiter.L1] * CARD.clock_ghz * 1e3
    assert busy_cycles / (64 * 1024) == pytest.approx(4, rel=0.03)


@pytest.mark.parametrize(("apart", "passages"), [(1, 1), (2, 2)])
def test_a_sector_that_is_written_in_part_is_also_read(launch, apart, passages):
    found = launch("spaced_stores", (1 << 17) // apart, 256, zeros(128), apart).predicted
    assert found.dram_bytes == pytest.approx(passages * 128 * MIB, rel=0.02)


def test_a_threads_neighbouring_stores_partly_join_on_their_way_to_l2(launch):
    found = launch("four_stores", 1 << 14, 256, zeros(64)).predicted
    assert found.dram_bytes == pytest.approx(64 * MIB, rel=0.02)
    assert 64 * MIB < found.l2_bytes < 2 * 64 * MIB


def test_skipped_trips_stay_inside_a_local_array(launch):
    launched = launch("ring_on_the_stack", 528, 256, zeros(1), 1 << 12)
    assert launched.trips_skipped
    assert launched.predicted.l2_bytes == pytest.approx(528 * 256 * 4 * 17, rel=0.1)


def test_divergent_constants_and_fences_cost_time(launch):
    same, apart = (launch("look_up", 264, 256, zeros(1), mask, 256).predicted for mask in (0, 31))
    assert apart.limiter is Limiter.CONSTANTS and apart.time_us > 8 * same.time_us
    plain, fenced = (running_cycles(launch("flags", 1, 32, zeros(1), each)) for each in (0, 1))
    assert fenced - plain > 64 * CARD.l2_latency


@pytest.mark.parametrize("seed", [0, *exhaustive(1, 2, 3)])
def test_a_sample_predicts_as_the_whole_launch_does(launch, seed):
    n = 32 * int(np.random.default_rng(seed).integers(7, 12))
    whole, sampled = (
        launch("product", (n // 32, n // 8), (32, 8), zeros(1), zeros(1), zeros(1), n, sample=sample)
        for sample in (False, True)
    )
    assert sampled.sampled and not whole.sampled
    assert sampled.predicted.time_us == pytest.approx(whole.predicted.time_us, rel=0.1)
    assert sampled.predicted.dram_bytes == pytest.approx(12 * n * n, rel=0.15)
    assert whole.predicted.dram_bytes == pytest.approx(12 * n * n, rel=0.15)


def test_a_launch_that_never_ends_has_no_time(launch):
    launched = launch("stuck", 1, 32, zeros(1))
    assert launched.faults and launched.predicted is None
