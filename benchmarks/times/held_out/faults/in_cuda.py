"""The launches of memory.cu and threads.cu."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.counts.cases import below, normal, zeros
from benchmarks.counts.kernels.in_cuda import MILLION, launch
from benchmarks.times.pairing import MULTIPROCESSORS, CudaPair, cuda_fixes, cuda_twins, long
from benchmarks.times.plan import Fix


def _accesses(n: int, side: int) -> Iterator[CudaPair]:
    x, y, field = normal(n), zeros(n), normal(side + 2, side)
    yield cuda_twins("uncoalesced", "wave_step", (side // 16,) * 2, (16, 16), field, field, side)
    yield cuda_twins("uncoalesced", "channels_last", (2, n // 2048), (32, 8), x, y, n // 64)
    yield cuda_twins("uncoalesced", "revenues", n // 2048, 256, normal(3 * n), y, n // 2)
    yield cuda_twins("uncoalesced", "orbits", (64, 64), (16, 16), zeros(1024, 1024), 1024, 2000)
    yield cuda_twins("bank-conflict", "discounted_returns", n // 4096, 128, x, y)
    yield cuda_twins("bank-conflict", "sketches", n // 8192, 256, below(1 << 30, n // 32), y, 128)
    yield cuda_twins("bank-conflict", "turn_patches", n // 1024, 256, x, y)
    pixels = below(256, 4 * n, dtype="uint8")
    yield cuda_twins("narrow-access", "descriptor_gaps", n // 1024, 256, pixels, pixels, y)
    yield cuda_twins("narrow-access", "box_overlaps", n // 1024, 256, x, x, y)
    yield cuda_twins("divergent-constant", "taper", n // 1024, 256, x, normal(64), y)
    kinds, counts = below(1024, n // 4), zeros(1024, dtype="int32")
    yield cuda_twins("global-atomic", "event_counts", 4 * MULTIPROCESSORS, 256, kinds, counts, n // 4)
    yield cuda_twins("contended-atomic", "kinetic_energy", n // 8192, 256, normal(n // 8), zeros(1))
    faulty, fixed = (
        launch(f"masked_frames<{fix}>", n // 128 // 16**fix, 256, pixels, pixels, pixels) for fix in (0, 1)
    )
    yield "one-element", faulty, fixed
    width = 768 * MULTIPROCESSORS
    yield cuda_twins("few-loads", "smooth_series", width // 256, 256, x, y, width, n // width // 4 * 4)
    faulty, fixed = (
        launch("bias_gradient", (16, parts), 256, x, zeros(4096), 4096, n // 4096) for parts in (1, 66)
    )
    yield "few-blocks", faulty, fixed


def _threads(n: int, side: int) -> Iterator[CudaPair]:
    x, y, few = normal(n), zeros(n), n // 32
    yield cuda_twins("fp64", "neurons", few // 256, 256, normal(few), y, 200)
    yield cuda_twins("fp64", "fahrenheit", n // 1024, 256, x, y)
    yield cuda_twins("local-array", "orientations", few // 256, 256, normal(2 * n), y, few, 32)
    yield cuda_twins("spill", "weather_rings", few // 512, 256, x, 50)
    yield cuda_twins("divergence", "two_maps", few // 256, 256, below(1, few, dtype="float32"), 1000)
    yield cuda_twins("division", "densities", few // 256, 256, normal(512), y, 0.3, 512)
    yield cuda_twins("wide-index", "split_heads", n // 1024 // 384 * 384, 256, x, y, long(1024), long(12))
    half = side // 2
    faulty, fixed = (
        launch(f"covariances<{fix}>", (half // 16 // 4**fix,) * 2, (16, 16), x, x, y, half, 512)
        for fix in (0, 1)
    )
    yield "low-reuse", faulty, fixed
    faulty, fixed = (launch("unit_rows", n // 4 // block, block, x, y) for block in (32, 256))
    yield "small-blocks", faulty, fixed
    faulty, fixed = (launch("reverse_runs", n // 1024, 256, x, y, shared=size << 10) for size in (96, 48))
    yield "low-occupancy", faulty, fixed


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n, side = random.randrange(20, 36) * MILLION, 256 * random.randrange(14, 22)
    yield from cuda_fixes(Path(__file__).with_name("memory.cu"), list(_accesses(n, side)), arch)
    yield from cuda_fixes(Path(__file__).with_name("threads.cu"), list(_threads(n, side)), arch)
