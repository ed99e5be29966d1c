import torch

from xbackend.suite import Launch, Named

from .gelu import copy

__all__ = ["copy", "eager", "expression"]


def expression(x: torch.Tensor) -> torch.Tensor:
    return torch.relu(x) * 2


def eager(p: Named, t: Named) -> Launch:
    return Launch(expression, (t.x,))
