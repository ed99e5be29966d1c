import cutlass
import torch
from cutlass import cute
from cutlass.cute.runtime import make_fake_compact_tensor


@cute.kernel
def axpy_kernel(x: cute.Tensor, y: cute.Tensor, factor: cutlass.Float32):
    i = cute.arch.block_idx()[0] * 128 + cute.arch.thread_idx()[0]
    if i < cute.size(x):
        y[i] = factor * x[i] + 1  # stores


@cute.jit
def host(x, y, factor: cutlass.Float32):
    axpy_kernel(x, y, factor).launch(grid=(cute.ceil_div(cute.size(x), 128), 1, 1), block=(128, 1, 1))


def axpy(x, room=0):
    y = torch.empty(x.numel() - room, device=x.device)
    host(x, y, 2.0)
    return y


def through_ffi(x, y):
    like = make_fake_compact_tensor(cutlass.Float32, (cute.sym_int(),))
    cute.compile(host, like, like, 0.0, options="--enable-tvm-ffi")(x, y, factor=3.0)


@cute.kernel
def broken_kernel(x):
    if x[0] > 1:
        return  # broken


@cute.jit
def broken(x):
    broken_kernel(x).launch(grid=(1, 1, 1), block=(1, 1, 1))
