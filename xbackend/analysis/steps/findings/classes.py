"""What compiling the modules of one class does to their calls, besides fusing runs."""

from collections.abc import Container

from xbackend.analysis.steps.findings.base import StepFacts, grouped
from xbackend.analysis.steps.findings.copies import converting_us
from xbackend.analysis.steps.kinds import FUSIBLE, Kind
from xbackend.analysis.steps.tensors import bytes_of, tensor_at
from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.analysis.steps.usual_times import streaming_us
from xbackend.model.steps.timeline import ModuleName

# The shares of DRAM's pace that a generated kernel reaches, and one that transposes.
GENERATED_PACE, _TRANSPOSING_PACE = 0.85, 0.3


def instance_of(each: TimedCall, class_name: str) -> tuple[ModuleName, ...]:
    """The path of the outermost module of this class around the call. Empty if there is none."""
    modules = each.call.caller.modules
    depths = (depth for depth, module in enumerate(modules, 1) if module.class_name == class_name)
    return modules[: next(depths, 0)]


def other_savings(class_name: str, fused: Container[TimedCall], facts: StepFacts) -> dict[TimedCall, float]:
    """What each of its calls outside the runs would save, which may be less than nothing.

    A lone operation gets a generated kernel. Images stay channels-last inside, but are transposed on the way
    in and out of each pass.
    """
    if not (card := facts.card):
        return {}
    inside = [each for each in facts.calls if each not in fused and instance_of(each, class_name)]
    savings = {
        each: each.time_us - streaming_us(each.work.bytes, card, GENERATED_PACE)
        for each in inside
        if each.work and each.kind in FUSIBLE and not each.call.is_compiled
    }
    savings = {each: saves_us for each, saves_us in savings.items() if saves_us > 0}
    convolutions = grouped(
        (e for e in inside if e.kind is Kind.CONVOLUTION), lambda e: instance_of(e, class_name)
    )
    converting = grouped(filter(converting_us, inside), lambda e: (instance_of(e, class_name), e.call.phase))
    for (instance, _), own in converting.items():
        savings |= {each: converting_us(each) for each in own}
        images = (tensor_at(each.call, 0) for each in convolutions[instance])
        if size := max((bytes_of(each) for each in images if each), default=0):
            savings[own[0]] -= 2 * streaming_us(2 * size, card, _TRANSPOSING_PACE)
    return savings
