"""Copies, casts and changes of layout on the GPU that compute nothing."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from xbackend.analysis.steps.findings.base import StepFacts, grouped, line_of, time_of
from xbackend.analysis.steps.kinds import ARITHMETIC, Kind
from xbackend.analysis.steps.pace import NO_LAUNCHES
from xbackend.analysis.steps.tensors import results_of, tensor_at, tensors_in
from xbackend.analysis.steps.timed_calls import TimedCall
from xbackend.analysis.steps.usual_times import channels_last_norm_us
from xbackend.model.card import Card
from xbackend.model.steps.profile import StepFinding
from xbackend.model.steps.timeline import Call, Caller, TensorFacts
from xbackend.model.words import count, time_text

# cuDNN's kernels that convert between the two layouts of an image.
_LAYOUT_KERNELS = re.compile("nchwToNhwc|nhwcToNchw", re.IGNORECASE)
_CASTING_CALLS = ("aten::to", "aten::_to_copy", "aten::type_as")


def _ends(each: TimedCall) -> tuple[TensorFacts, TensorFacts] | None:
    """A copy's source and target."""
    given, made = tensors_in(each.call.inputs), results_of(each.call)
    return (given[-1], made[0]) if given and made else None


def _is_cast(each: TimedCall) -> bool:
    if ends := _ends(each):
        return ends[0].dtype != ends[1].dtype
    return _is_within(each.call, _CASTING_CALLS)


def _is_within(call: Call, names: Sequence[str]) -> bool:
    return call.name in names or bool(call.parent and call.parent.name in names)


def _is_free_copy(each: TimedCall, facts: StepFacts) -> bool:
    return each.kind is Kind.COPY and not each.call.is_compiled and each not in facts.claimed


def casts_there_and_back(facts: StepFacts) -> Iterator[StepFinding]:
    own: dict[TimedCall, None] = {}
    for first, second in pairwise(facts.calls):
        if all(_is_free_copy(each, facts) and _is_cast(each) for each in (first, second)):
            there, back = _ends(first), _ends(second)
            is_undone = there and back and there[1].storage == back[0].storage
            if (
                is_undone
                and there
                and back
                and (there[0].dtype, there[0].shape) == (back[1].dtype, back[1].shape)
            ):
                own |= dict.fromkeys((first, second))
    facts.claimed.update(own)
    for calls in grouped(own, lambda each: each.call.caller.function).values():
        yield facts.finding(
            "needless-cast",
            calls,
            time_of(calls),
            f"{time_text(time_of(calls))} go to {len(calls):,} casts between {_types(calls)} that the next "
            "operation undoes",
            "keep the tensor in one type; under autocast, a cast of yours before a matmul is undone",
            host=NO_LAUNCHES,
        )


def _types(calls: Sequence[TimedCall]) -> str:
    types = {tensor.dtype for each in calls for tensor in _ends(each) or ()}
    return " and ".join(sorted(types)) or "types"


def lone_casts(facts: StepFacts) -> Iterator[StepFinding]:
    """Those that no run of memory-bound operations holds."""
    free = [each for each in facts.calls if _is_free_copy(each, facts)]
    multiplying = {each.call.caller for each in facts.calls if each.kind in ARITHMETIC} - {Caller()}
    casts = grouped(filter(_is_cast, free), lambda each: each.call.caller in multiplying)
    if own := casts[True]:
        yield facts.finding(
            "needless-cast",
            own,
            time_of(own),
            f"{time_text(time_of(own))} go to {count(len(own), 'cast')} between {_types(own)} around matmuls "
            "or convolutions, as autocast makes of their weights, inputs and gradients",
            "keep the model in the narrow type, as with model.bfloat16(), if its accuracy allows that; "
            "its other work then shrinks too, which is not priced here",
            host=NO_LAUNCHES,
        )
    for own in grouped(casts[False], lambda each: line_of(each.call.caller)).values():
        yield facts.finding(
            "needless-cast",
            own,
            time_of(own),
            f"{time_text(time_of(own))} go to {count(len(own), 'cast')} between {_types(own)}",
            "keep these tensors in the type that their next operation takes, or fuse the cast into it",
            host=NO_LAUNCHES,
        )


def clones(facts: StepFacts) -> Iterator[StepFinding]:
    """They are named inside a run too, since dropping one needs no compiler."""
    made = (each for each in facts.calls if _is_free_copy(each, facts) and each.call.name == "aten::clone")
    for own in grouped(made, lambda each: line_of(each.call.caller)).values():
        yield facts.finding(
            "needless-copy",
            own,
            time_of(own),
            f"{time_text(time_of(own))} go to {count(len(own), 'copy', 'copies')} by clone(), "
            "contiguous() or a reshape of a transposed or sliced tensor",
            "drop the copy if the next operation takes strides, or make the tensor in the needed layout",
            host=NO_LAUNCHES,
        )


def converting_us(each: TimedCall) -> float:
    """The time that a convolution spends changing its images' layout."""
    events = each.events if each.kind is Kind.CONVOLUTION else ()
    return sum(event.time_us for event in events if _LAYOUT_KERNELS.search(event.name))


def image_layouts(facts: StepFacts) -> Iterator[StepFinding]:
    times = {each: converting_us(each) for each in facts.calls if each.kind is Kind.CONVOLUTION}
    if own := [each for each, time_us in times.items() if time_us]:
        norms = {each: saves_us for each in facts.calls if (saves_us := _norm_saving(each, facts.card)) > 0}
        slow = f", and {time_text(time_of(norms))} go to batch norms that are slow with channels first"
        yield facts.finding(
            "layout-change",
            [*own, *norms],
            sum(times.values()) + sum(norms.values()),
            f"cuDNN spends {time_text(sum(times.values()))} converting images to channels-last and back, "
            f"around {count(len(own), 'convolution')}{slow if norms else ''}",
            "move the model and its input with .to(memory_format=torch.channels_last)",
        )


def _norm_saving(each: TimedCall, card: Card | None) -> float:
    """With channels first, torch's own batch norm gives each channel only one block."""
    image = tensor_at(each.call, 0)
    if not (card and image and each.kind is Kind.BATCH_NORM and len(image.shape) > 3):
        return 0.0
    is_other = any(
        word in name for word in ("cudnn", "channels_last") for name in (each.call.name, *each.kernels)
    )
    return 0.0 if is_other else each.time_us - channels_last_norm_us(image, card)
