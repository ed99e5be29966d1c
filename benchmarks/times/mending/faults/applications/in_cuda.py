"""The launches of memory.cu and threads.cu."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.counts.cases import Value, below, normal, zeros
from benchmarks.counts.kernels.in_cuda import MILLION, launch
from benchmarks.times.pairing import MULTIPROCESSORS, CudaPair, cuda_fixes, cuda_twins, long
from benchmarks.times.plan import Fix


def _accesses(n: int, random: Random) -> Iterator[CudaPair]:
    x, y, words = normal(n), zeros(n), below(1 << 32, n, dtype="uint32")
    side, cube = 256 * random.randrange(16, 28), 32 * random.randrange(8, 12)
    points, distances, field = normal(side, 32), zeros(side, side), normal(cube + 3, cube, cube)
    yield cuda_twins(
        "bank-conflict", "pair_distances", (side // 32,) * 2, (32, 8), points, points, distances, side
    )
    yield cuda_twins("bank-conflict", "private_votes", n // 128 // 64, 128, words, y, 64)
    yield cuda_twins("uncoalesced", "diffuse", (cube // 32, cube // 8, cube), (32, 8), field, field, cube)
    yield cuda_twins("uncoalesced", "cool_particles", n // 1024, 256, normal(n // 4, 10), 0.01, n // 4)
    yield cuda_twins("uncoalesced", "asian_payoffs", n // 8192, 256, y, 1000)
    codes, halves = below(127, 4 * n, dtype="int8"), normal(4 * n, dtype="float16")
    yield cuda_twins("narrow-access", "dequantise", n // 512, 256, codes, normal(n // 32), halves)
    yield cuda_twins("divergent-constant", "checksums", n // 32768, 256, words, zeros(256), y, 32)
    yield cuda_twins("generic-access", "smooth_rings", n // 2048, 256, x, y, 48, shared=2304)
    yield cuda_twins("wide-index", "upsample", n // 1024, 256, x, y, long(112), long(160))
    faulty, fixed = (
        launch(f"residual_relu<{fix}>", n // 128 // 8**fix, 256, halves, halves) for fix in (0, 1)
    )
    yield "one-element", faulty, fixed
    grid = 2 * MULTIPROCESSORS
    yield cuda_twins("few-loads", "average_weights", grid, 256, x, y, n - n % (1024 * grid))
    faulty, fixed = (launch("batched_dots", (parts, 32), 256, x, x, zeros(32), n // 128) for parts in (1, 33))
    yield "few-blocks", faulty, fixed


def _atomics(n: int) -> Iterator[CudaPair]:
    x, labels = normal(n), below(64, n // 4)
    yield cuda_twins(
        "global-atomic", "cluster_weights", n // 16384, 256, labels, labels, zeros(64, dtype="int32")
    )
    yield cuda_twins("contended-atomic", "image_losses", (n // 131072, 16), 256, x, x, zeros(16))
    tokens, table = below(32_000, n // 2048), zeros(32_000, 1024)
    yield cuda_twins("fenced-atomic", "embedding_gradient", n // 2048, 256, x, tokens, table)


def _threads(n: int) -> Iterator[CudaPair]:
    x, y, wave = normal(n), zeros(n), 2 * MULTIPROCESSORS
    yield cuda_twins("spill", "pulls", n // 8192, 256, x, y, 128)
    yield cuda_twins("local-array", "moving_sums", n // 64 // 256, 256, x, y, n // 64, 64)
    camera = Value("float32", fill="struct", number=32)
    faulty, fixed = (launch(f"project_{how}", n // 1024, 256, camera, x, y) for how in ("copied", "in_place"))
    yield "parameter-copy", faulty, fixed
    yield cuda_twins("fp64", "mish", n // 1024, 256, x, y)
    yield cuda_twins("fp64", "row_energies", n // 8192, 256, normal(2 * n), y, 512)
    cells = below(1, n // 8, dtype="float32")
    faulty, fixed = (
        launch("react", n // 4096, 256, below(3, n // 16, fill=fill), cells, 200)
        for fill in ("uniform", "sorted")
    )
    yield "divergence", faulty, fixed
    halves = normal(n, dtype="float16")
    yield cuda_twins("division", "unfold", n // 1024, 256, halves, halves, 56, 3)
    yield cuda_twins("division", "interpolate", (32, n // 131072), (32, 8), normal(256, 4), y, 256)
    samples = n // 32
    faulty, fixed = (
        launch(f"filter_bank<{fix}>", (samples // 256 // 4**fix, 32 // 4**fix), 256, x, x, y, samples)
        for fix in (0, 1)
    )
    yield "low-reuse", faulty, fixed
    faulty, fixed = (
        launch("walk_forest", wave, block, x, x, y, n // 32, shared=96 << 10) for block in (128, 256)
    )
    yield "low-occupancy", faulty, fixed
    faulty, fixed = (launch("least_hashes", grid, 1024, y, 4 * n) for grid in (300, wave))
    yield "last-wave", faulty, fixed


def fixes(random: Random, arch: str) -> Iterator[Fix]:
    n = random.randrange(16, 32) * MILLION
    yield from cuda_fixes(Path(__file__).with_name("memory.cu"), [*_accesses(n, random), *_atomics(n)], arch)
    yield from cuda_fixes(Path(__file__).with_name("threads.cu"), list(_threads(n)), arch)
