"""The argument that costs a Triton kernel its vector loads is named, and no other."""

import pytest
import torch
import triton
import triton.language as tl

import xbackend
from tests.hazard_kernels.in_triton import embedding
from tests.helpers import exhaustive
from xbackend.testing import assert_no_hazards

pytestmark = pytest.mark.compiles
RULE = "unaligned-argument"


@triton.jit
def row_sum(x, y, vocabulary, bias, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * vocabulary + at, at < vocabulary, 0).to(tl.float32)
    tl.store(y + tl.program_id(0), tl.sum(row) + bias)


def tensors(offset=0):
    return torch.empty(1 << 26, dtype=torch.bfloat16)[offset:], torch.empty(1 << 16)


@pytest.mark.parametrize(
    ("vocabulary", "offset", "block", "named"),
    [
        (50257, 0, 2048, "vocabulary = 50,257 is not divisible by 16, which turns 2 vector loads into 16"),
        (50272, 0, 2048, None),
        *exhaustive(
            (50272, 1, 2048, "x is not known to be aligned to 16 bytes, which turns 2 vector loads into 16"),
            # One element a thread has no vector to lose.
            (50257, 0, 128, None),
        ),
    ],
)
def test_only_the_argument_that_matters_is_named(vocabulary, offset, block, named):
    kernel = xbackend.inspect(row_sum, *tensors(offset), vocabulary, 7, BLOCK=block, arch="sm_90").kernel
    assert [each.message for each in kernel.hazards] == ([named] if named else [])
    assert_no_hazards(kernel)


@pytest.mark.exhaustive
def test_it_is_named_for_gathered_rows():
    rows = torch.empty(1024, dtype=torch.int64)
    found = xbackend.inspect(embedding, tensors()[1], rows, tensors()[1], 1000, arch="sm_90")
    kernel = found.kernel
    assert {each.rule: each.message for each in kernel.hazards} == {
        RULE: "stride = 1,000 is not divisible by 16, which turns 1 vector load into 4",
        "narrow-access": "each thread reads 16 adjacent bytes in 32-bit loads, where 128-bit would serve",
    }
    assert kernel.hazards[0].rule == RULE
    assert f"Change first: {RULE}" in str(found) and "narrow-access" not in str(found)


@pytest.mark.exhaustive
@pytest.mark.parametrize("launch", [{}, {"grid": 4096}])
def test_a_grid_is_asked_for_only_if_none_was_given(launch):
    too_few_rows = torch.zeros(1, dtype=torch.int64)
    said = str(xbackend.inspect(embedding, tensors()[1], too_few_rows, tensors()[1], 1024, **launch))
    assert ("out-of-bounds" in said, "With the launch's grid" in said) == (bool(launch), not launch)


@pytest.mark.exhaustive
def test_a_launch_prices_it():
    def launch(vocabulary):
        row_sum[(16384,)](*tensors(), vocabulary, 7, BLOCK=2048)

    odd, even = (xbackend.simulate(launch, each, sample=True).launches[0] for each in (2001, 2016))
    (finding,) = (each for each in odd.findings if each.rule == RULE)
    assert "vocabulary = 2,001" in finding.message
    saved_us = odd.predicted.time_us - even.predicted.time_us
    assert finding.saves_us == pytest.approx(saved_us, abs=0.15 * odd.predicted.time_us)
    assert RULE not in [each.rule for each in even.findings]
