from typing import Any

from numba import cuda

from xbackend.suite import Launch, Named

from ..probes.launch import UNUSED


@cuda.jit
def no_arguments() -> None:
    pass


@cuda.jit
def four_tensors(a: Any, b: Any, c: Any, d: Any) -> None:
    pass


def empty(p: Named, t: Named) -> Launch:
    return Launch(no_arguments, ())


def arguments(p: Named, t: Named) -> Launch:
    return Launch(four_tensors, UNUSED)
