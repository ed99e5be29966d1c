"""Keep a compiler upgrade from changing a kernel unnoticed. Needs no GPU.

pytest examples/test_shapes.py --update-shapes    # once, and after each change that is meant
pytest examples/test_shapes.py
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

import xbackend
from xbackend.testing import assert_fused, assert_loads, assert_no_fp64, assert_no_spill

X = torch.empty(2**20, device="meta")


@triton.jit
def double(x: tl.tensor, y: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


def test_double(shape_snapshot: Callable[..., None]) -> None:
    code = xbackend.inspect(double, X, X, X.numel(), BLOCK=1024, arch="sm_90")
    assert_no_spill(code)
    assert_no_fp64(code)
    assert_loads(code, bits=128)
    shape_snapshot(code)


def test_scaled_relu_is_one_kernel() -> None:
    assert_fused(xbackend.fusion(lambda x: torch.relu(x) * 2, X, arch="sm_90", gpu=False))
