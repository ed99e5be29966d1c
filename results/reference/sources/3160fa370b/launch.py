import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes.launch import UNUSED


@triton.jit
def no_arguments() -> None:
    pass


@triton.jit
def four_tensors(a: tl.tensor, b: tl.tensor, c: tl.tensor, d: tl.tensor) -> None:
    pass


def empty(p: Named, t: Named) -> Launch:
    return Launch(no_arguments, ())


def arguments(p: Named, t: Named) -> Launch:
    return Launch(four_tensors, UNUSED)
