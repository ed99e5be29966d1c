"""Gluon leaves it to the kernel to say which thread holds which element."""

from typing import Any

from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.constexpr_function
def runs_of(elements: int, warps: int) -> Any:
    """A layout of one axis, in which each thread holds this many adjacent elements at a time."""
    return gl.BlockedLayout([elements], [32], [warps], [0])


@gluon.jit
def indices(SIZE: gl.constexpr, RUN: gl.constexpr = 1) -> gl.tensor:
    """0 to SIZE over all the warps, in runs of RUN a thread."""
    return gl.arange(0, SIZE, layout=runs_of(RUN, gl.num_warps()))
