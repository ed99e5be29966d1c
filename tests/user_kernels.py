"""Kernels as a user would write them."""

import math

import triton
import triton.language as tl
from numba import cuda


@triton.jit
def twice(value):
    return 2 * value


@triton.jit
def double(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, twice(tl.load(x + i, mask=i < n)), mask=i < n)


@triton.autotune([triton.Config({"BLOCK": block}) for block in (8, 128, 1024)], key=["n"])
@triton.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def tuned_double(x, y, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(BLOCK > 8, "the block is too small")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        tl.store(y + i, 2 * tl.load(x + i))
    else:
        tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


@triton.jit
def strided_copy(x, y, stride, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i * stride))


@triton.jit
def column(x, y, strides, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i * strides[0] + strides[1]))


@triton.jit
def three_lanes():
    return tl.arange(0, 3)


@triton.jit
def broken_triton(y):
    tl.store(y + three_lanes(), 1)


@cuda.jit
def sigmoid(x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] = 1.0 / (1.0 + math.exp(-x[i]))


@cuda.jit
def first_column(x, y):
    row = cuda.grid(1)
    if row < x.shape[0]:
        y[row] = x[row, 0]


@cuda.jit
def broken_numba(y):
    y[0] = y.no_such_attribute
