"""The kernels that a user's callable launches, captured on a stand-in GPU."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from xbackend.api.results import Inspection
from xbackend.errors import UserCodeError
from xbackend.frontends.following import distinct_launches, follow, title_of
from xbackend.frontends.stand_in import Launched, StandInGpu, standing_in
from xbackend.frontends.tuning import trials_on
from xbackend.inputs.builds import read_builds
from xbackend.inputs.launch.values import lazy_zeros
from xbackend.model.code.intent import Intent
from xbackend.model.code.kernel import Kernel, LaunchGroup
from xbackend.model.code.names import short_name
from xbackend.model.code.occupancy import occupancy
from xbackend.model.runs.results import HAS_NO_TIME
from xbackend.predicting.deferred import DeferredLaunch
from xbackend.predicting.trials import Tried
from xbackend.simulating.hazards import with_counted_hazards
from xbackend.toolchain.cache import usable_cache

_ZEROS, _UNWRITTEN = "zeros stand in for meta tensors", "the kernels before it were not executed"


def inspect_callable(
    function: Callable[..., Any],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    gpu: StandInGpu,
    intent: Intent | None,
) -> Inspection:
    """One kernel for each distinct build that was launched, with the time of its largest launch.

    Kernels are executed only if the callable fails without their results.
    """

    def captured(gpu: StandInGpu) -> StandInGpu:
        follow(gpu, function, on_host(tuple(args)), on_host(dict(keywords)))
        return gpu

    try:
        captured(gpu)
    except UserCodeError:
        if not gpu.launched:
            raise
        gpu = captured(StandInGpu(gpu.arch, gpu.card))
        gpu.note("the callable needs its kernels' results, so it was called again with the simulator")
    made_up = made_up_in((*args, *keywords.values()))
    kernels = tuple(_kernel(launches, gpu, intent, made_up) for launches in distinct_launches(gpu))
    title = title_of(function) or short_name(kernels[0].demangled)
    return Inspection(kernels, notes=tuple(gpu.notes), title=title, tunings=tuple(gpu.tunings))


def _kernel(
    launches: Sequence[Launched], gpu: StandInGpu, intent: Intent | None, made_up: Sequence[str]
) -> Kernel:
    """The kernel as analysed for the largest of its launches."""
    largest = launches[0]
    with standing_in(gpu):
        build = largest.build()
    (kernel,) = read_builds([build], largest.origin, gpu.arch, intent)
    kernel = with_counted_hazards(kernel, build.cubin, kernel.sass, usable_cache())
    unwritten = [] if largest is gpu.launched[0] else [_UNWRITTEN]
    kernel = timed(kernel, _tried(largest, kernel, gpu), gpu, [*made_up, *unwritten])
    static = (kernel.resources.shared_bytes or 0) - largest.configuration.dynamic_shared_bytes
    groups = []
    for sizes, count in Counter(each.configuration for each in launches).items():
        shared = static + sizes.dynamic_shared_bytes
        held = occupancy(
            gpu.arch, math.prod(sizes.block), kernel.resources.registers, shared, kernel.shape.barriers
        )
        arguments = next(each.integers for each in launches if each.configuration == sizes)
        groups.append(
            LaunchGroup(
                count,
                None,
                None,
                held,
                grid=sizes.grid,
                block=sizes.block,
                shared_bytes=shared,
                arguments=arguments,
            )
        )
    return replace(kernel, launches=tuple(groups))


def _tried(launched: Launched, kernel: Kernel, gpu: StandInGpu) -> Tried:
    if not gpu.executes:
        # Its autotuner may have tried this very launch.
        known = trials_on(gpu).get(kernel.code_sha256)
        facts = known.launch.launch if known and known.launch else None
        is_same = facts and (facts.grid, facts.arguments) == (launched.configuration.grid, launched.integers)
        return known if known and is_same else gpu.tried(launched)
    done = gpu.outcome_of(launched)
    return Tried(done if isinstance(done, DeferredLaunch) else None, done.why_no_time)


def timed(kernel: Kernel, tried: Tried, gpu: StandInGpu, made_up: Sequence[str]) -> Kernel:
    """The kernel with its time and prices. A note says what they rest on, or why there are none."""
    name = short_name(kernel.demangled)
    if tried.why_no_time:
        gpu.note(f"{name} {HAS_NO_TIME}: {tried.why_no_time}")
    if tried.depends_on_data and made_up:
        gpu.note(
            f"{name} may have an address or a branch that depends on its data, and {' and '.join(made_up)}; "
            "simulate gives the time for real data"
        )
    return tried.added_to(kernel)


def made_up_in(value: Any) -> list[str]:
    """The caveat for arguments among which is a tensor without values."""
    if type(value) in (tuple, list, dict):
        parts = value.values() if type(value) is dict else value
        return next(filter(None, map(made_up_in, parts)), [])
    return [_ZEROS] if getattr(value, "is_meta", False) else []


def on_host(value: Any) -> Any:
    """The value with CPU tensors in place of its others. A meta tensor's holds zeros."""
    if type(value) in (tuple, list):
        return type(value)(map(on_host, value))
    if type(value) is dict:
        return {key: on_host(each) for key, each in value.items()}
    torch = sys.modules.get("torch")
    if not (torch and isinstance(value, torch.Tensor)) or value.is_cpu:
        return value
    storage = (
        torch.from_numpy(
            lazy_zeros((value.untyped_storage().nbytes(),), np.dtype(np.uint8))
        ).untyped_storage()
        if value.is_meta
        else value.untyped_storage().cpu()
    )
    moved = torch.empty(0, dtype=value.dtype).set_(
        storage, value.storage_offset(), value.shape, value.stride()
    )
    return moved.requires_grad_(value.requires_grad)
