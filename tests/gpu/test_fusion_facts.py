"""What `fusion` says without a GPU is what a GPU then does."""

import pytest

import xbackend
from tests import fusion_facts

pytestmark = pytest.mark.gpu
SQUARE = "float32:1024x1024"
CASES = {
    "sine_then_product": [SQUARE] * 2,
    "through_complex": ["float32:4096x512x2"] * 2,
    "own_kernel": [SQUARE] * 3,
    "attention": ["float16:2x4x128x36"] * 3,
    "OnAGpuIfAny": ["float32:8x64"],
}


def facts(found):
    steps = [([each.name for each in step.operations], step.bytes_moved) for step in found.compiled.steps]
    return [each.name for each in found.eager.operations], steps, found.minimum_bytes


@pytest.mark.parametrize("name", CASES)
def test_the_steps_and_bytes_are_the_same(name):
    target = f"{fusion_facts.__file__}:{name}"
    real = xbackend.fusion(target, *CASES[name])
    assert facts(real) == facts(xbackend.fusion(target, *CASES[name], gpu=False, arch=real.arch))
    if name in ("through_complex", "own_kernel"):
        assert len(real.compiled.launches) == len(real.compiled.steps)
