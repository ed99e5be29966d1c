"""A softmax and a layer norm as one might first write them, and why each is slow. Needs a GPU."""

import math
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from numba import cuda
from numpy import float32

import xbackend

ROWS, N = 8192, 4096


@triton.jit
def softmax_in_passes(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    top, total = tl.full((BLOCK,), -math.inf, tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        top = tl.maximum(top, tl.load(x + at + start))
    largest = tl.max(top)
    for start in range(0, n, BLOCK):
        total += tl.exp(tl.load(x + at + start) - largest)
    scale = 1 / tl.sum(total)
    for start in range(0, n, BLOCK):
        tl.store(y + at + start, tl.exp(tl.load(x + at + start) - largest) * scale)


@triton.jit
def softmax_of_a_row(x: tl.tensor, y: tl.tensor, n: tl.constexpr) -> None:
    at = tl.program_id(0) * n + tl.arange(0, n)
    row = tl.load(x + at)
    powers = tl.exp(row - tl.max(row))
    tl.store(y + at, powers / tl.sum(powers))


@cuda.jit
def softmax_by_one_thread(x: Any, y: Any) -> None:
    row, top, total = cuda.grid(1), -math.inf, 0.0
    for column in range(x.shape[1]):
        top = max(top, x[row, column])
    for column in range(x.shape[1]):
        total += math.exp(x[row, column] - top)
    for column in range(x.shape[1]):
        y[row, column] = math.exp(x[row, column] - top) / total


@triton.jit
def norm_of_a_row(x: tl.tensor, weight: tl.tensor, bias: tl.tensor, y: tl.tensor, n: tl.constexpr) -> None:
    column = tl.arange(0, n)
    row = tl.load(x + tl.program_id(0) * n + column)
    centred = row - tl.sum(row) / n
    scaled = centred / tl.sqrt(tl.sum(centred * centred) / n + 1e-5)
    tl.store(y + tl.program_id(0) * n + column, scaled * tl.load(weight + column) + tl.load(bias + column))


@cuda.jit
def norm_by_atomics(x: Any, weight: Any, bias: Any, y: Any) -> None:
    sums, row, n = cuda.shared.array(2, float32), cuda.blockIdx.x, x.shape[1]
    if cuda.threadIdx.x < 2:
        sums[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for column in range(cuda.threadIdx.x, n, cuda.blockDim.x):
        cuda.atomic.add(sums, 0, x[row, column])
        cuda.atomic.add(sums, 1, x[row, column] ** 2)
    cuda.syncthreads()
    mean = sums[0] / n
    scale = 1 / math.sqrt(sums[1] / n - mean * mean + 1e-5)
    for column in range(cuda.threadIdx.x, n, cuda.blockDim.x):
        y[row, column] = (x[row, column] - mean) * scale * weight[column] + bias[column]


def launching(kernel: Any, grid: Any, *rest: Any, **constants: Any) -> Callable[..., torch.Tensor]:
    def call(*inputs: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(inputs[0])
        kernel[grid](*inputs, y, *rest, **constants)
        return y

    return call


x, weight, bias = torch.randn(ROWS, N), torch.randn(N), torch.randn(N)
softmaxes = {
    "triton, in passes": launching(softmax_in_passes, (ROWS,), N, BLOCK=128),
    "triton, one row": launching(softmax_of_a_row, (ROWS,), N, num_warps=8),
    "numba": launching(softmax_by_one_thread, (ROWS // 256, 256)),
    "torch": lambda x: x.softmax(-1),
}
print(xbackend.compare(softmaxes, [x], reference=lambda x: x.double().softmax(-1), name="softmax"))
norms = {
    "triton, 1 warp": launching(norm_of_a_row, (ROWS,), N, num_warps=1),
    "triton, 8 warps": launching(norm_of_a_row, (ROWS,), N, num_warps=8),
    "numba": launching(norm_by_atomics, (ROWS, 256)),
    "torch": lambda x, weight, bias: torch.nn.functional.layer_norm(x, (N,), weight, bias),
}
print(xbackend.compare(norms, [x, weight, bias], reference="torch", name="layer_norm"))
