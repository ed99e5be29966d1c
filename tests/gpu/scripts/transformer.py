"""A training step of a small transformer that launches kernels of every origin. It knows nothing of xbackend.

Usage: transformer.py STEPS [FILE]. With FILE, torch's profiler counts the launches into it.
"""

import collections
import contextlib
import json
import sys

import numpy
import torch
import triton
import triton.language as tl
from torch import nn
from torch.utils.cpp_extension import load_inline

if not hasattr(numpy, "row_stack"):
    numpy.row_stack = numpy.vstack
from numba import cuda

CLAMP = """
__global__ void clamp_values(float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = fminf(fmaxf(x[i], -1.f), 1.f);
}
void clamp(long address, int n) { clamp_values<<<(n + 255) / 256, 256>>>((float*)address, n); }
"""
BINDING = """
#include <pybind11/pybind11.h>
void clamp(long, int);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("clamp", clamp); }
"""


@triton.jit
def decay(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) * 0.999, mask=i < n)


@cuda.jit
def average(mean, x):
    i = cuda.grid(1)
    if i < x.size:
        mean[i] = 0.9 * mean[i] + 0.1 * x[i] * x[i]


def train(steps):
    torch.manual_seed(0)
    extension = load_inline("clamping", BINDING, CLAMP, no_implicit_headers=True)
    layer = nn.TransformerEncoderLayer(128, 4, 256, batch_first=True, activation="gelu")
    model = nn.Sequential(nn.Embedding(512, 128), nn.TransformerEncoder(layer, 2), nn.Linear(128, 512)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    loss_of = torch.compile(
        lambda logits, y: nn.functional.cross_entropy(logits.float().flatten(0, 1), y.flatten())
    )
    tokens, head = torch.randint(512, (8, 64), device="cuda"), model[2].weight
    mean = torch.zeros(head.numel(), device="cuda")
    for _ in range(steps):
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(tokens)
        loss_of(logits, tokens).backward()
        extension.clamp(head.grad.data_ptr(), head.numel())
        average[head.numel() // 256, 256](mean, head.grad.view(-1))
        optimizer.step()
        optimizer.zero_grad()
        # One name, two kernels.
        for block in (128, 1024):
            decay[(head.numel() // block,)](head, head.numel(), block)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        decay[(mean.numel() // 128,)](mean, mean.numel(), 128)
    for _ in range(5):
        graph.replay()
    torch.cuda.synchronize()
    print("trained")


if __name__ == "__main__":
    counting = len(sys.argv) > 2
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) if counting else contextlib.nullcontext() as profile:
        train(int(sys.argv[1]))
    if counting:
        profile.export_chrome_trace(sys.argv[2])
        with open(sys.argv[2]) as trace:  # noqa: PTH123
            events = json.load(trace)["traceEvents"]
        print(json.dumps(collections.Counter(e["name"] for e in events if e.get("cat") == "kernel")))
