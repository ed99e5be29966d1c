"""Did it fuse, and if not, where did it split? Needs no GPU.

python examples/check_fusion.py
xbackend fusion examples/check_fusion.py:rescale --input float32:4096x4096
"""

import torch

import xbackend


def rescale(x: torch.Tensor) -> torch.Tensor:
    y = torch.relu(x)
    largest = y.max().item()
    return y / largest


if __name__ == "__main__":
    print(xbackend.fusion(rescale, torch.empty(4096, 4096, device="meta")))
