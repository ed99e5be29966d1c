import math

from numba import cuda
from numba.cuda.types import float32, uint32

from xbackend.suite import Launch, block_size

from ..probes.affine import HELD


@cuda.jit
def apply(x, y):
    first = cuda.blockIdx.x * cuda.blockDim.x * HELD + cuda.threadIdx.x
    held = cuda.local.array(HELD, float32)
    for k in range(HELD):
        held[k] = x[uint32(first + k * cuda.blockDim.x)]
    for k in range(HELD):
        y[uint32(first + k * cuda.blockDim.x)] = held[k] * held[k] + math.sqrt(held[k])


def plain(p, t):
    threads = block_size(p, 128)
    return Launch(apply, (t.x, t.y), grid=p.n // (threads * HELD), block=threads)
