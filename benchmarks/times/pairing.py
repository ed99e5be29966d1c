"""How a faulty launch and its fix are made, in each frontend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.counts.cases import Case, Value
from benchmarks.counts.kernels import in_cuda, in_numba, in_triton
from benchmarks.counts.kernels.in_cuda import Size
from benchmarks.times.plan import Fix
from xbackend.frontends.triton.alignment import lost_vectors, unaligned_arguments

MULTIPROCESSORS = 132
# A rule, and its faulty and fixed launches, which are yet to be compiled.
CudaPair = tuple[str, Case, Case]


def long(number: int) -> Value:
    return Value("int64", number=number)


def cuda_twins(
    rule: str, name: str, grid: Size, block: Size, *values: Value | float, shared: int = 0
) -> CudaPair:
    """Both instances of a template, in the same launch."""
    faulty, fixed = (
        in_cuda.launch(f"{name}<{each}>", grid, block, *values, shared=shared) for each in (0, 1)
    )
    return rule, faulty, fixed


def cuda_fixes(source: Path, pairs: Sequence[CudaPair], arch: str) -> Iterator[Fix]:
    built = in_cuda.with_cubins(source, [case for _, *both in pairs for case in both], arch)
    return (Fix(rule, *built[2 * at : 2 * at + 2]) for at, (rule, _, _) in enumerate(pairs))


def triton_twins(
    rule: str, arch: str, kernel: Any, grid: Size, *values: Value | float, warps: int = 4
) -> Fix:
    faulty, fixed = (
        in_triton.launch(arch, kernel, grid, *values, warps=warps, FIXED=each) for each in (0, 1)
    )
    return Fix(rule, faulty, fixed)


def triton_padded(arch: str, kernel: Any, grid: int, *arrays: Value, size: int, block: int) -> Fix:
    """A launch with this size as its last argument, and one with the next multiple of 16."""
    faulty, fixed = (
        in_triton.launch(arch, kernel, grid, *arrays, each, BLOCK=block) for each in (size, size + -size % 16)
    )
    built = in_triton.specialised(arch, kernel, faulty[0].values[: len(arrays) + 1], {"BLOCK": block})
    lost = lost_vectors(built, unaligned_arguments(built, [*arrays, size]))
    return Fix("unaligned-argument", (replace(faulty[0], lost_vectors=lost), faulty[1]), fixed)


def numba_twins(
    rule: str, arch: str, make: Callable[[bool], Any], size: Size, block: Size, *values: Value | float
) -> Fix:
    faulty, fixed = (in_numba.launch(arch, make(each), size, block, *values) for each in (False, True))
    return Fix(rule, faulty, fixed)
