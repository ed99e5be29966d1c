"""Verify, time and capture any callables. Needs a GPU: python examples/compare_callables.py"""

import torch
import triton
import triton.language as tl

import xbackend


@triton.jit
def scaled_relu(x: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, 2 * tl.maximum(tl.load(x + i, mask=i < n), 0), mask=i < n)


def in_place(x: torch.Tensor) -> None:
    scaled_relu[(triton.cdiv(x.numel(), 1024),)](x, x.numel(), BLOCK=1024)


def eager(x: torch.Tensor) -> torch.Tensor:
    return torch.relu(x) * 2


rivals = {"mine": in_place, "torch": eager, "compiled": torch.compile(eager)}
run = xbackend.compare(rivals, [torch.randn(2**25)], reference=lambda x: eager(x.double()))
print(run)
print(xbackend.load(run)[["variant", "status", "time_us", "launches"]])
