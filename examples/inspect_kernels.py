"""Read the machine code of your own kernels. Needs no GPU: python examples/inspect_kernels.py"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from numba import cuda

import xbackend


@triton.autotune([triton.Config({"BLOCK": block}) for block in (128, 256, 1024)], key=["n"])
@triton.jit
def double(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


@cuda.jit
def sigmoid(x: Any, y: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        y[i] = 1.0 / (1.0 + math.exp(-x[i]))


EVERY_FOURTH = """
template <class T, int STEP>
__global__ void pick(const T* x, T* y) { y[threadIdx.x] = x[STEP * threadIdx.x]; }
"""

x = torch.empty(2**20, device="meta")
print(xbackend.inspect(double, x, x, x.numel(), arch="sm_90"), end="\n\n")
print(xbackend.inspect(sigmoid, x, x, arch="sm_90"), end="\n\n")
print(xbackend.inspect(EVERY_FOURTH, x, x, STEP=4, arch="sm_90"))
