"""Launches of Triton and Numba kernels, which are compiled only if they are drawn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from benchmarks.counts.cases import Value
from benchmarks.times.plan import Built

# It takes the architecture.
Pending = Callable[[str], Built]


def triton_launch(kernel: Any, grid: int | Sequence[int], *given: Value | float, **options: int) -> Pending:
    """`options` are `warps`, `stages` and the kernel's constants."""

    def build(arch: str) -> Built:
        from benchmarks.counts.kernels.in_triton import launch

        case, cubin = launch(arch, kernel, grid, *given, **options)
        shown = " ".join(f"{name}={value}" for name, value in options.items() if name != "warps")
        return replace(case, name=f"{case.name} {shown}"), cubin

    return build


def numba_launch(
    kernel: Any, threads: int | Sequence[int], block: int | Sequence[int], *given: Value | float
) -> Pending:
    def build(arch: str) -> Built:
        from benchmarks.counts.kernels.in_numba import launch

        return launch(arch, kernel, threads, block, *given)

    return build
