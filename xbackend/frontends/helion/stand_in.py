"""Helion on a stand-in GPU. Triton's stand-in takes its launches; its autotuner would need a clock."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import helion

from xbackend.frontends.absent_device import device_properties
from xbackend.frontends.helion.private import PRIVATE
from xbackend.frontends.stand_in import NO_CLOCK, current_gpu
from xbackend.model.arch import arch_number


def _untuned(kernel: Any) -> Any:
    """A copy that runs one config, so that a real launch still makes its own choice."""
    settings = copy.copy(kernel.settings)
    is_open = len(kernel.configs) > 1 or (not kernel.configs and settings.autotune_effort != "none")
    if is_open or settings.force_autotune:
        which = "first" if kernel.configs else "default"
        current_gpu().note(f"{NO_CLOCK}, so {kernel.name} ran its {which} config; pass config= for another")
    settings.autotune_effort, settings.force_autotune = "none", False
    # The tensors that it makes while it traces do not claim to be on the GPU.
    settings.ignore_warnings = [*settings.ignore_warnings, helion.exc.WrongDevice]
    return helion.Kernel(
        kernel.fn, configs=kernel.configs[:1], settings=settings, key=PRIVATE.of(kernel, "key")
    )


def _call(call: Any, kernel: Any, *args: Any, **keywords: Any) -> Any:
    copies = current_gpu().kept
    if kernel not in copies:
        copies[kernel] = _untuned(kernel)
    return call(copies[kernel], *args, **keywords)


def _properties(device: Any) -> Any:
    """What it asks Inductor about the GPU. torch's own code is not told of the stand-in."""
    arch = current_gpu().arch
    return SimpleNamespace(**vars(device_properties(arch)), type="cuda", index=0, cc=arch_number(arch))


@contextmanager
def standing_in() -> Iterator[None]:
    PRIVATE.check()
    described = SimpleNamespace(create=_properties)
    with PRIVATE.wrapped("call", _call), PRIVATE.replaced("properties", described):
        yield
