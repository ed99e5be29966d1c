"""`profile` of a script and of a callable, with the real tracer."""

import subprocess
import sys

import pytest
import torch

import xbackend
from tests.gpu.scripts import training
from tests.helpers import ROOT
from xbackend.model.steps.profile import NO_OPERATION
from xbackend.model.steps.timeline import Phase

pytestmark = pytest.mark.gpu
SCRIPT = ROOT / "tests/gpu/scripts/training.py"
PLAIN = """
import time, torch
from tests.gpu.scripts.training import make_step
step = make_step("eager")
def run(count):
    start = time.perf_counter()
    for _ in range(count): step()
    torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start) / count
run(5)
step_us = run(10)
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler: run(10)
print(step_us, sum(each.device_time for each in profiler.events() if each.device_type.name == "CUDA") / 10)
"""


def share(found, holds):
    return sum(each.time_us for each in found.calls if holds(each)) / sum(
        each.time_us for each in found.calls
    )


def products(found, phase):
    own = (each for each in found.calls if each.operation.endswith("mm") and each.phase is phase)
    return {tuple(module.name for module in each.caller.modules[1:]) for each in own}


@pytest.fixture(scope="module")
def eager():
    return xbackend.profile(SCRIPT, "eager", 1000)


@pytest.mark.parametrize("how", ["eager", "default", "reduce-overhead", "graph"])
def test_all_work_has_its_operation_line_and_module(how, request):
    found = request.getfixturevalue(how) if how == "eager" else xbackend.profile(SCRIPT, how, 1000)
    assert (
        found.is_measured and found.exit_status == 0 and sum(not each.set_apart for each in found.steps) >= 5
    )
    assert share(found, lambda each: each.operation != NO_OPERATION and each.caller.source) >= 0.98
    layers = {("2",), *((block, name) for block in "01" for name in ("up", "down"))}
    assert products(found, Phase.FORWARD) == products(found, Phase.BACKWARD) == layers
    assert share(found, lambda each: each.phase is Phase.OPTIMIZER) > 0
    assert not any("idle time is left out" in note or "differ" in note for note in found.notes)


def test_findings_and_code(eager):
    texts = {each.rule: each.text for each in eager.findings}
    assert texts["host-wait"] == "loss.item()" and {"misaligned-matmul", "unfused"} <= texts.keys()
    (own,) = (each for each in eager.calls if each.operation == "gather_column")
    kernel = eager.code[own.kernels[0].code]
    assert "LDG" in kernel.sass and any(each.rule == "uncoalesced" and each.share for each in kernel.hazards)


def profiled_and_plain_times(out):
    """Each as a step's time and its device time."""
    found = xbackend.profile(SCRIPT, "eager", 1000)
    plain = subprocess.check_output([sys.executable, "-c", PLAIN], cwd=ROOT).split()[-2:]
    return [found.step_us, sum(each.time_us for each in found.calls)], list(map(float, plain))


@pytest.mark.alone(work=profiled_and_plain_times)
def test_times_are_those_of_the_plain_script(done_alone):
    """The margin allows for a busy host. benchmarks/profile checks the targets."""
    profiled, plain = done_alone
    assert profiled == pytest.approx(plain, rel=0.25)


def test_a_script_of_one_step_has_no_idle_time():
    found = xbackend.profile(SCRIPT, "eager", 1)
    assert found.idle_us < 1 and any("idle time is left out" in note for note in found.notes)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_callable_is_profiled_on_copies(device):
    model = training.Block().to(device)
    optimizer, before = torch.optim.AdamW(model.parameters()), model.up.weight.clone()

    def step(x):
        model(x).sum().backward()
        optimizer.step()

    found = xbackend.profile(step, torch.ones(512, 1024, device=device), steps=3)
    assert products(found, Phase.BACKWARD) == {("up",), ("down",)}
    assert share(found, lambda each: each.phase is Phase.OPTIMIZER) > 0 and torch.equal(
        model.up.weight, before
    )
