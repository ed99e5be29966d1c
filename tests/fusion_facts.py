"""Functions whose launches and bytes can be counted by hand."""

import torch
import triton
import triton.language as tl
from torch.nn import functional

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def sine_then_product(x, w):
    return x[:256].sin() @ w, x[256:512] @ w


def through_complex(signal, phase):
    turned = torch.view_as_complex(signal * 0.5) * torch.view_as_complex(phase)
    return torch.view_as_real(turned).relu()


def into_a_layer(store, slots, rows):
    store[1][slots] = rows * 2


def into_the_store(store, slots, rows):
    store[slots] = rows * 2


@triton.jit
def _load(pointer, offsets):
    return tl.load(pointer + offsets)


@triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 1024})], key=[])
@triton.jit
def add_into(x, y, out, unused, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, _load(x, offsets) + tl.load(y + offsets))


def own_kernel(x, y, unused):
    out = torch.empty_like(x)
    with torch.cuda.device(x.device):
        add_into[lambda config: (x.numel() // config["BLOCK"],)](x, y, out, unused)
    return out


def attention(query, key, value):
    return functional.scaled_dot_product_attention(query, key, value)


class OnAGpuIfAny(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.device, self.rate = DEVICE, torch.linspace(0, 1, 5, device=DEVICE)[1].item()
        self.scale = torch.nn.Parameter(torch.ones(64).to(DEVICE))

    def forward(self, x):
        y = x * self.scale + torch.ones(64, device=self.device)
        return y.sin() if torch.cuda.is_available() and self.rate == 0.25 else y.cos()
