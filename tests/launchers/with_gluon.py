import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def axpy_kernel(x, y, n, RUN: gl.constexpr):
    i = gl.program_id(0) * 1024 + gl.arange(0, 1024, gl.BlockedLayout([RUN], [32], [4], [0]))
    gl.store(y + i, 2 * gl.load(x + i, i < n) + 1, i < n)  # stores


def axpy(x, room=0):
    y = torch.empty(x.numel() - room, device=x.device)
    axpy_kernel[(-(-x.numel() // 1024),)](x, y, x.numel(), 4)
    return y


@gluon.jit
def _fill(y, VALUE: gl.constexpr):
    i = gl.arange(0, 128, gl.BlockedLayout([1], [32], [gl.num_warps()], [0]))
    gl.store(y + i, gl.full_like(i, VALUE))


@gluon.jit
def halves_kernel(y):
    gl.warp_specialize([(_fill, (y, 1)), (_fill, (y + 128, 2))], [1], [24])


def halves(y):
    halves_kernel[(1,)](y, num_warps=8, maxnreg=128)
