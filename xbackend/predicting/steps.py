"""A step on a stand-in GPU: the time of each library call from its shapes, and when each would start."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from xbackend.analysis.steps.kinds import Kind, kind_of, stem_of
from xbackend.analysis.steps.products import misaligned_sizes
from xbackend.analysis.steps.tensors import bytes_of, item_bytes, results_of, tensors_in
from xbackend.analysis.steps.usual_times import (
    channels_last_norm_us,
    copy_us,
    issuing_us,
    streaming_us,
    usual_us,
)
from xbackend.analysis.steps.work import CallWork, work_of
from xbackend.model.card import Card
from xbackend.model.steps.timeline import (
    Basis,
    Call,
    Cause,
    DeviceEvent,
    EventKind,
    Interruption,
    RecordedStep,
    TensorFacts,
)

# What the host takes for a call: in eager mode, in a compiled graph, and to go on after a wait.
_EAGER_US, _COMPILED_US, _RESUMING_US = 10.0, 8.0, 10.0
# Between two kernels of a stream.
_GAP_US = 1.0
# The driver stages pageable memory through a buffer of its own, at the pace of one core.
_PAGEABLE_GB_S = 12.0
# Up to here a call's time is that of its launch, whatever it computes.
_TINY_BYTES = 1 << 16
# A misaligned product falls back to kernels for older GPUs, and a few channels fill no tile.
_MISALIGNED_PACE, _MISALIGNED_PEAK, _FEW_CHANNELS_PEAK = 0.4, 0.42, 0.07
# Asynchronous copies need rows at multiples of this many bytes. Without them, a product keeps this share.
_LEAST_COPY_BYTES, _WITHOUT_COPIES = 4, 0.6
_CONVERTING, _CONVERTING_PACE = "(cuDNN's nchwToNhwc and nhwcToNchw)", 0.65
# What one multiprocessor gets through in a cycle, where instructions and not memory set the pace.
_SCALAR_ELEMENTS_A_CYCLE = 1.3
_ELEMENTS_A_CYCLE = {
    **dict.fromkeys((Kind.POINTWISE, Kind.COMPARISON, Kind.COPY), _SCALAR_ELEMENTS_A_CYCLE),
    Kind.SOFTMAX: 0.8,
}
# The threads that torch's own batch norm gives each channel, and how much a busy DRAM adds to a load's wait.
_CHANNEL_THREADS, _BUSY_LATENCY = 512, 1.4
# A sum down columns is split among blocks, which then meet in a second stage.
_SECOND_STAGE_US = 7.0


def estimated_events(call: Call, card: Card) -> tuple[DeviceEvent, ...] | None:
    """What the call would run, with no start yet. None if its shapes do not decide its time."""
    if copy := _copy_over_bus(call, card):
        return (copy,)
    if not (work := work_of(call)):
        return None if call.traffic is None else ()
    if work.kind is Kind.OTHER and call.name.startswith("aten::") and work.bytes > _TINY_BYTES:
        return None
    times_us = {"": _time_us(call, work, card)}
    # Tensor cores need channels last, so cuDNN converts any other image, and converts the result back.
    if _is_tensor_convolution(work) and _is_contiguous(tensors_in(call.inputs)[0]) and not _is_matmul(call):
        times_us[_CONVERTING] = 2 * streaming_us(work.bytes, card, _CONVERTING_PACE)
    return tuple(
        DeviceEvent(EventKind.KERNEL, name, 0.0, round(time_us, 3), call, basis=Basis.ESTIMATED)
        for name, time_us in times_us.items()
    )


def _is_tensor_convolution(work: CallWork) -> bool:
    return work.kind is Kind.CONVOLUTION and work.flops_type.startswith("tensor")


def _is_matmul(call: Call) -> bool:
    """Whether a convolution has a window of one point and no stride, so that any layout makes it a matmul."""
    first = call.name.endswith("_backward")
    points = {
        each.shape[2:] for each in (*tensors_in(call.inputs)[: first + 1], *(call.outputs or ())[: not first])
    }
    return len(points) == 1 and math.prod(tensors_in(call.inputs)[first + 1].shape[2:]) == 1


def _time_us(call: Call, work: CallWork, card: Card) -> float:
    values, given = card.values, tensors_in(call.inputs)
    if work.flops_type.startswith("tensor") and work.product and (sizes := misaligned_sizes(call)):
        share = _MISALIGNED_PEAK * values.warp_product_share
        if any(each * item_bytes(work.product.dtype) % _LEAST_COPY_BYTES for each in sizes):
            share *= _WITHOUT_COPIES
        return usual_us(work, card, _MISALIGNED_PACE, share)
    if _is_tensor_convolution(work):
        weight = given[1 + call.name.endswith("_backward")]
        return usual_us(work, card, peak_factor=_FEW_CHANNELS_PEAK if weight.shape[1] < 8 else 1.0)
    if work.kind is Kind.BATCH_NORM and "cudnn" not in call.name:
        if _has_channels_first(given[0]):
            return _batch_norm_us(call, card)
        return channels_last_norm_us(given[0], card) / (1 if _needs_sums(call) else 2)
    if work.kind is Kind.REDUCTION and _sums_columns(call):
        return usual_us(work, card) + _SECOND_STAGE_US
    if stem_of(call.name) == "cat" and all(map(_is_contiguous, given)):
        return streaming_us(work.bytes, card)
    is_scalar = work.kind is Kind.SOFTMAX or _is_awkward(call) or _converts_each_element(call)
    elements = max((each.elements for each in (*given, *(call.outputs or ()))), default=0)
    rate = _ELEMENTS_A_CYCLE.get(work.kind) if is_scalar else None
    return max(usual_us(work, card), issuing_us(elements, rate, card) if rate else 0.0)


def _has_channels_first(image: TensorFacts) -> bool:
    return math.prod(image.shape[2:]) > 1 and _is_contiguous(image)


def _batch_norm_us(call: Call, card: Card) -> float:
    """One block walks through each channel, a load at a time, so few channels leave most of the GPU waiting.

    The forward pass does that for the statistics alone, and the backward pass for the gradient too.
    """
    values, image = card.values, tensors_in(call.inputs)[0]
    load_us = _BUSY_LATENCY * (values.l2_latency / values.clock_ghz + values.dram_latency_ns) / 1e3
    spread_us = max(
        issuing_us(image.elements, _SCALAR_ELEMENTS_A_CYCLE, card), streaming_us(2 * bytes_of(image), card)
    )
    walk_us = max(spread_us, load_us * image.elements / max(1, image.shape[1]) / _CHANNEL_THREADS)
    if call.name.endswith("_backward"):
        return 2 * walk_us
    return spread_us + walk_us if _needs_sums(call) else spread_us


def _needs_sums(call: Call) -> bool:
    """Whether a batch norm is training. Otherwise its statistics are given."""
    return call.name.endswith("_backward") or any(each is True for each in call.inputs or ())


def _sums_columns(call: Call) -> bool:
    """Whether a reduction keeps the last axis and has many rows for each result."""
    given, made = tensors_in(call.inputs), results_of(call)
    if not (given and made and given[0].shape[-1:] == made[0].shape[-1:] != (1,)):
        return False
    return given[0].elements >= _CHANNEL_THREADS * made[0].elements


def _converts_each_element(call: Call) -> bool:
    """Whether its floats differ in type. Only a cast from float32 to 16 bits has a vectorised kernel."""
    given, made = tensors_in(call.inputs), results_of(call) or ()
    if kind_of(call.name) is Kind.COPY and given and made:
        return given[-1].dtype != made[0].dtype and (given[-1].dtype, item_bytes(made[0].dtype)) != (
            "float32",
            2,
        )
    return len({each.dtype for each in (*given, *made) if each.shape and "float" in each.dtype}) > 1


def _copy_over_bus(call: Call, card: Card) -> DeviceEvent | None:
    given, stem = tensors_in(call.inputs), stem_of(call.name)
    if stem == "_local_scalar_dense" and given:
        source, target = given[0], replace(given[0], is_on_host=True)
    elif kind_of(call.name) is Kind.COPY and given and (made := results_of(call)):
        source, target = given[-1], made[0]
    else:
        return None
    if source.is_on_host == target.is_on_host:
        return None
    size, is_pageable = bytes_of(target), (source if source.is_on_host else target).is_pinned is False
    memory = "Pageable" if is_pageable else "Pinned"
    name = f"Memcpy HtoD ({memory} -> Device)" if source.is_on_host else f"Memcpy DtoH (Device -> {memory})"
    time_us = copy_us(0, card) + size / _PAGEABLE_GB_S / 1e3 if is_pageable else copy_us(size, card)
    return DeviceEvent(
        EventKind.MEMCPY, name, 0.0, round(time_us, 3), call, bytes=size, basis=Basis.ESTIMATED
    )


def _is_awkward(call: Call) -> bool:
    """Whether its tensors differ in layout or have gaps, so that each element's address is worked out."""
    made = call.outputs or (results_of(call) if kind_of(call.name) is Kind.COPY else None) or ()
    layouts = {_layout(each) for each in (*tensors_in(call.inputs), *made) if each.elements > 1}
    return len(layouts) > 1 or any(
        sum((size - 1) * step for size, step in each) + 1 != math.prod(size for size, _ in each)
        for each in layouts
    )


def _layout(tensor: TensorFacts) -> tuple[tuple[int, int], ...]:
    """The size and stride of each axis that has more than one element."""
    steps = tensor.strides or [math.prod(tensor.shape[axis + 1 :]) for axis in range(len(tensor.shape))]
    return tuple(axis for axis in zip(tensor.shape, steps, strict=False) if axis[0] > 1)


def _is_contiguous(tensor: TensorFacts) -> bool:
    return _layout(tensor) == _layout(replace(tensor, strides=None))


def laid_out(
    events: Sequence[DeviceEvent], interruptions: Sequence[Interruption], start_us: float
) -> RecordedStep:
    """The step in which the host launches these events at its usual pace, and the GPU runs them in turn.

    Without a wait, the host is already ahead when a step begins, as far as it got ahead in the last one.
    """
    first, lead_us = _played(events, interruptions, start_us, 0.0)
    return _played(events, interruptions, start_us, lead_us)[0] if lead_us else first


def _played(
    events: Sequence[DeviceEvent], interruptions: Sequence[Interruption], start_us: float, lead_us: float
) -> tuple[RecordedStep, float]:
    """The step of a host that is `lead_us` ahead, and how far it is ahead at the end."""
    before: dict[int, list[Interruption]] = defaultdict(list)
    for each in interruptions:
        before[min(each.position, len(events))].append(each)
    host_us, device_us = start_us - lead_us, start_us
    placed, timed = [], []
    for position in range(len(events) + 1):
        for each in before[position]:
            held_us = max(0.0, device_us - host_us) + _RESUMING_US if each.cause is Cause.WAIT else 0.0
            timed.append(replace(each, time_us=held_us) if held_us else each)
            host_us += held_us
        if position < len(events):
            event = events[position]
            if not event.is_in_graph:
                host_us += _COMPILED_US if event.call and event.call.is_compiled else _EAGER_US
            placed.append(replace(event, start_us=max(host_us, device_us + _GAP_US)))
            device_us = placed[-1].end_us
    step = RecordedStep(start_us, max(host_us, device_us), tuple(placed), tuple(timed))
    return step, max(0.0, device_us - host_us)
