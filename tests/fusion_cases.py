"""Functions for `fusion`, each with the inputs that show its point."""

import math

import torch
from torch import nn
from torch.nn import functional

SQUARE = "float32:4096x4096"


def gelu(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def scaled_relu(x):
    return torch.relu(x) * 2


def softmax(x):
    return x.softmax(-1)


def matmul_with_epilogue(a, b):
    product = a @ b
    return torch.relu(product) * 2


def item_in_the_middle(x):
    y = x.relu()
    total = y.sum().item()
    return y * total


def norm_then_transpose(x):
    return functional.layer_norm(x, x.shape[-1:]).t().contiguous()


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, factor, x):
        ctx.factor = factor
        return x * factor

    @staticmethod
    def backward(ctx, gradient):
        return None, gradient * ctx.factor


class Gated(nn.Module):
    """Its backward pass has a broadcast, a value used twice, a type promotion and a Function."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(256))

    def forward(self, x):
        y = x * self.weight
        return Scale.apply(3.0, y * y.sigmoid()) + torch.tensor(1.0, device=x.device)


wide_norm = nn.LayerNorm(1024)


def mismatched(x):
    return x @ x[:3]


CASES = {
    "gelu": ("gelu", [SQUARE], {}),
    "relu": ("scaled_relu", [SQUARE], {}),
    "odd size": ("scaled_relu", ["float32:1000003"], {}),
    "dynamic": ("scaled_relu", ["bfloat16:4096x4096"], {"dynamic": True}),
    "short rows": ("softmax", ["float32:4096x128"], {}),
    "long rows": ("softmax", ["float32:4x1000000"], {}),
    "matmul": ("matmul_with_epilogue", ["float16:1024x1024"] * 2, {}),
    "item": ("item_in_the_middle", [SQUARE], {}),
    "norm": ("norm_then_transpose", ["float32:4096x256"], {}),
    "norm backward": ("wide_norm", ["float32:32768x1024"], {"backward": True}),
    "backward": ("Gated", ["float16:512x256"], {"backward": True}),
}
