import numpy as np
import torch
from numba_cuda_mlir import cuda
from numba_cuda_mlir.cuda.experimental import consteval


@cuda.jit
def axpy_kernel(x, y, factor):
    for part in consteval(range(2)):
        i = cuda.blockIdx.x * 256 + part * 128 + cuda.threadIdx.x
        if i < x.size:
            y[i] = factor * x[i] + np.float32(1)  # stores


def axpy(x, room=0):
    y = torch.empty(x.numel() - room, device=x.device)
    axpy_kernel[-(-x.numel() // 256), 128](x, y, np.float32(2))
    return y


@cuda.jit
def mixed_kernel(pair, number, out):
    i = cuda.threadIdx.x
    out[i, 0], out[i, 1] = pair[0][i] + pair[1], number.imag


@cuda.jit
def broken_kernel(x):
    x[0] = x.nothing  # broken


def broken(x):
    broken_kernel[1, 1](x)
