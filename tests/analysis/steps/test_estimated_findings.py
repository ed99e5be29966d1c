"""Findings in steps whose times are estimated from shapes."""

from dataclasses import replace

import pytest

from tests.analysis.steps.helpers import CARD, X, savings
from tests.traces import tensor
from xbackend.analysis.steps.profile import profile_of
from xbackend.model.steps.timeline import (
    Call,
    Caller,
    ModuleName,
    TensorFacts,
    Timeline,
)
from xbackend.predicting.steps import estimated_events, laid_out


def estimated(calls, **known):
    step = laid_out([event for each in calls for event in estimated_events(each, CARD)], (), 0)
    return profile_of(Timeline(gpu="H100", steps=(step,), **known), CARD, "steps")


def test_known_storages_tell_which_results_a_run_must_keep():
    def value(storage):
        return TensorFacts("float32", (1 << 24,), (1,), storage)

    def saving(last_reads):
        calls = [
            Call("aten::exp", (value(0),), (value(1),)),
            Call("aten::sin", (value(1),), (value(2),)),
            Call("aten::cos", (value(2),), (value(3),)),
            Call("mine::use", tuple(map(value, last_reads)), (value(4),), traffic=(1, 1)),
        ]
        profile = estimated(calls)
        assert not profile.is_measured
        return savings(profile)["unfused"]

    # One more tensor of 64 MiB is written.
    assert saving([3]) - saving([1, 3]) == pytest.approx(26, abs=1)


@pytest.mark.parametrize(("strides", "rules"), [(None, {"layout-change"}), ((200704, 1, 3584, 64), set())])
def test_an_estimated_convolution_converts_only_an_image_that_is_not_channels_last(strides, rules):
    image, weight = tensor(64, 64, 56, 56, strides=strides), tensor(64, 64, 3, 3)
    call = Call("aten::convolution", (image, weight, None, (1, 1), (1, 1), (1, 1), False, (0, 0), 1))
    assert savings(estimated([call])).keys() == rules


def test_a_run_across_unlike_numbered_layers_is_their_parents():
    def inside(name, number, class_name):
        modules = (ModuleName("net", "Sequential"), ModuleName(number, class_name))
        return Call(name, (X,), caller=Caller(modules=modules))

    (found,) = estimated([inside("aten::tanh", "1", "Tanh"), inside("aten::relu", "2", "ReLU")]).findings
    assert (found.module, "to Sequential," in found.change) == ("net", True)


def test_accumulating_gradients_is_no_run():
    adding = [Call("aten::add_", (X, X), parent=Call("torch::autograd::AccumulateGrad")) for _ in range(4)]
    assert not estimated(adding).findings


def test_idle_time_is_not_priced_beside_operations_that_have_no_time():
    tiny = [Call("mine::tiny", traffic=(4, 4)) for _ in range(20)]
    assert list(savings(estimated(tiny))) == ["launch-bound"]
    assert not estimated(tiny, untimed={"aten::sort": "its shapes do not decide its time"}).findings


@pytest.mark.parametrize(("is_pinned", "rules"), [(False, ["pageable-copy"]), (True, [])])
def test_an_estimated_upload_is_slow_unless_it_is_pinned(is_pinned, rules):
    upload = Call("aten::_to_copy", (replace(X, is_on_host=True, is_pinned=is_pinned),), (X,))
    assert list(savings(estimated([upload]))) == rules


def test_a_batch_norm_with_few_channels_first_is_slow_however_fast_memory_is():
    def time_us(channels, points, strides=None):
        image = tensor(128, channels, points, points, strides=strides)
        call = Call("aten::native_batch_norm_backward", (image, image), (image,))
        return sum(each.time_us for each in estimated_events(call, CARD))

    # Measured on an H200: 2,856 and 898 us for as many elements.
    assert (time_us(64, 112), time_us(256, 56)) == pytest.approx((2856, 898), rel=0.25)
    assert time_us(64, 112, (802816, 1, 7168, 64)) < 600


def test_only_a_narrowing_cast_runs_at_the_pace_of_memory():
    wide = replace(X, dtype="float32")
    down, up = (estimated_events(Call("aten::_to_copy", (a,), (b,)), CARD) for a, b in ((wide, X), (X, wide)))
    assert up[0].time_us > 1.3 * down[0].time_us
