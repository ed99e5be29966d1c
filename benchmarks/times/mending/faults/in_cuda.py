"""The launches of faults.cu."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.counts.cases import Value, below, normal, zeros
from benchmarks.counts.kernels.in_cuda import MILLION, launch
from benchmarks.times.pairing import MULTIPROCESSORS, CudaPair, cuda_fixes, cuda_twins, long
from benchmarks.times.plan import Fix
from xbackend.model.arch import arch_number


def _accesses(n: int, side: int) -> Iterator[CudaPair]:
    x, y, image, tiles = normal(n), zeros(n), normal(side + 64, side), (side // 32, side // 32)
    yield cuda_twins("bank-conflict", "transpose", tiles, (32, 8), image, image, side)
    yield cuda_twins("bank-conflict", "row_products", n // 1024, 128, x, y)
    yield cuda_twins("bank-conflict", "staged_once", n // 2048, 256, x, y, 400)
    yield cuda_twins("uncoalesced", "row_sums", n // 64 // 256, 256, x, y, n // 64, 64)
    yield cuda_twins("uncoalesced", "add_images", (side // 32, side // 8), (32, 8), image, image, image, side)
    yield cuda_twins("uncoalesced", "plain_product", (32, 64), (32, 16), x, x, y, 1024)
    yield cuda_twins("narrow-access", "invert_bytes", n // 1024, 256, x, y)
    yield cuda_twins("narrow-access", "sum_of_four", n // 1024, 256, x, y)
    yield cuda_twins("generic-access", "through_a_pool", n // 4096, 256, x, y, 256, shared=1280)
    yield cuda_twins("divergent-constant", "look_up", n // 8192, 256, below(256, n), zeros(256), y, 32)
    yield cuda_twins("global-atomic", "histogram", n // 16384, 256, below(256, n), zeros(256), 64)
    yield cuda_twins("contended-atomic", "total_of", n // 4096, 256, x, zeros(1))
    yield cuda_twins("fenced-atomic", "add_into", n // 256, 256, x, y)
    yield cuda_twins("wide-index", "permuted", n // 4096, 256, x, y, *map(long, (n // 4096, 32, 128)), 16)
    yield cuda_twins("wide-index", "long_copy", 8 * MULTIPROCESSORS, 256, x, y, long(n // 4))


def _threads(n: int) -> Iterator[CudaPair]:
    x, y, unit = normal(n), zeros(n), below(1, n, dtype="float32")
    for sums in (32, 48):
        faulty, fixed = (launch(f"many_sums<{each}, {sums}>", n // 8192, 256, x, y, 32) for each in (0, 1))
        yield "spill", faulty, fixed
    yield cuda_twins("local-array", "own_bins", n // 16384, 256, below(8, n), y, 64)
    yield cuda_twins("local-array", "row_in_an_array", n // 8192, 256, x, y)
    curve = Value("float32", fill="struct", number=48)
    faulty, fixed = (
        launch(each, n // 1024, 256, curve, x, y, 3) for each in ("curve_copied", "curve_in_place")
    )
    yield "parameter-copy", faulty, fixed
    yield cuda_twins("fp64", "logistic_map", n // 2048, 256, unit, y, 64)
    yield cuda_twins("fp64", "scale_and_shift", n // 1024, 256, x, y)
    yield cuda_twins("divergence", "two_ways", n // 2048, 256, unit, y, 256)
    yield cuda_twins("divergence", "uneven_trips", n // 2048, 256, unit, y, 32)
    yield cuda_twins("division", "residues", n // 2048, 256, below(1000, n), y, 1009, 64)
    yield cuda_twins("division", "damped", n // 2048, 256, x, y, 30.0, 64)


def _grids(n: int, side: int) -> Iterator[CudaPair]:
    x, y, wave = normal(n), zeros(n), 2 * MULTIPROCESSORS
    for name, each, rest in (("scale_halves", 8, [0.5]), ("swish", 4, [])):
        faulty, fixed = (launch(f"{name}<{fix}>", n // 256 // each**fix, 256, x, y, *rest) for fix in (0, 1))
        yield "one-element", faulty, fixed
    yield cuda_twins("few-loads", "strided_sums", 2 * wave, 256, x, y, n // (512 * wave))
    faulty, fixed = (launch("column_sums", (16, parts), 256, x, y, n // 4096) for parts in (1, 66))
    yield "few-blocks", faulty, fixed
    faulty, fixed = (launch("doubled", n // 4 // block, block, x, y) for block in (32, 256))
    yield "small-blocks", faulty, fixed
    faulty, fixed = (launch("iterate", n // 1024, 64, x, y, 64, shared=kib << 10) for kib in (44, 21))
    yield "low-occupancy", faulty, fixed
    # The same steps in all: on a full wave and a few blocks, and on the wave alone.
    faulty, fixed = (launch("iterate", blocks, 1024, x, y, 600_000 // blocks) for blocks in (wave + 12, wave))
    yield "last-wave", faulty, fixed
    faulty, fixed = (
        launch(f"tiled_product<{fix}>", (128 >> 2 * fix,) * 2, (16, 16), x, x, y, 2048) for fix in (0, 1)
    )
    yield "low-reuse", faulty, fixed
    image = normal(side + 64, side)
    faulty, fixed = (
        launch(f"blur_down<{fix}>", (side // 32, side // 8 >> 2 * fix), (32, 8), image, image, side)
        for fix in (0, 1)
    )
    yield "low-reuse", faulty, fixed


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n, side = random.randrange(12, 24) * MILLION, 256 * random.randrange(12, 20)
    pairs = [*_accesses(n, side), *_threads(n), *_grids(n, side)]
    if arch_number(arch) == 90:
        arch = "sm_90a"
        pairs.append(
            cuda_twins("serialized-wgmma", "group_products", MULTIPROCESSORS, 128, zeros(MILLION), 512)
        )
    yield from cuda_fixes(Path(__file__).with_name("faults.cu"), pairs, arch)
