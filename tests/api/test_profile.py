"""What `xbackend.profile` takes."""

import pytest

import xbackend
from xbackend.errors import UsageError
from xbackend.model.steps.timeline import DeviceEvent, EventKind, RecordedStep, Timeline
from xbackend.recording.stand_in import record


@pytest.mark.compiles
@pytest.mark.exhaustive
def test_a_method_gets_its_keywords_and_all_its_tensors_on_the_gpu(monkeypatch):
    import torch

    # A library that was loaded and then moved must not stop the worker.
    monkeypatch.setattr(torch.ops, "loaded_libraries", {*torch.ops.loaded_libraries, "moved.so"})

    class Scorer:
        def __init__(self):
            self.weight = torch.ones(16, 32)

        def score(self, x, *, bias):
            return torch.addmm(bias, x, self.weight)

    found = xbackend.profile(Scorer().score, torch.ones(8, 16), bias=torch.ones(32), gpu=False, steps=1)
    assert found.title == "score"
    assert [(each.name, each.shapes) for each in found.operations] == [
        ("aten::addmm", "float32 32, 8x16, 16x32")
    ]


def test_steps_on_the_host_are_refused_though_the_set_up_used_the_gpu(monkeypatch):
    set_up = RecordedStep(0.0, 2.0, (DeviceEvent(EventKind.KERNEL, "fill", 0.0, 2.0),), set_apart="set-up")
    steps = (set_up, RecordedStep(2.0, 3.0, ()))
    timeline = Timeline(gpu="H100", arch="sm_90", steps=steps, step_mark="each call")
    monkeypatch.setattr(record, "record_on_stand_in", lambda *args, **keywords: timeline)
    with pytest.raises(UsageError, match="marked by each call, gave the GPU no work"):
        xbackend.profile(print, gpu=False)


def test_a_script_takes_no_keywords():
    with pytest.raises(UsageError, match="such as batch=; give a script's arguments in order"):
        xbackend.profile("train.py", batch=8)
