"""Whether this machine can do each part of the job, and what to do if not."""

import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from xbackend.api.machine import gpu_if_any
from xbackend.api.runs import run
from xbackend.errors import XbackendError
from xbackend.measure.device import find_device
from xbackend.measure.driver import NoGpu
from xbackend.model.arch import lacking
from xbackend.model.frontend import frontends
from xbackend.model.runs.record import Record, Status
from xbackend.suite.loader import Suite
from xbackend.toolchain.cache import Cache, cache_root
from xbackend.toolchain.cards import card_for_device, cards
from xbackend.toolchain.installed import (
    complete_install,
    missing_from_light,
    package_folders,
    torch_cuda_major,
)
from xbackend.toolchain.tools import find_tool, program_version
from xbackend.toolchain.versions import host_compiler

# From NVIDIA's table of minor version compatibility.
_FIRST_DRIVERS = {12: 525, 13: 580}
_TRIAL = "dependent_add"


@dataclass(frozen=True)
class Diagnosis:
    name: str
    # "ok"; "absent" for what xbackend can do without; or "problem".
    status: str
    detail: str


def doctor() -> list[Diagnosis]:
    """Looks for each tool, then takes one small kernel through each frontend."""
    checks: dict[str, Callable[[], str]] = {
        **{name: partial(_tool, name) for name in ("nvcc", "nvdisasm", "cuobjdump")},
        "c++": _host_compiler,
        "cache": _cache,
        "gpu": _gpu,
        "cards": _cards,
    }
    if missing_from_light():
        advice = f"this light install reads dumps, runs and traces; to compile and time, {complete_install()}"
        reading = (_checked(name, checks[name]) for name in ("nvdisasm", "cuobjdump", "cache", "cards"))
        return [*reading, Diagnosis("compilers", "absent", advice)]
    found = (_checked(name, check) for name, check in checks.items())
    return [*found, *_torch(), *_driver(), *_frontends()]


def _checked(name: str, check: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(name, "ok", check())
    except NoGpu as reason:
        return Diagnosis(name, "absent", f"{reason}; results are simulated, and times predicted")
    except XbackendError as error:
        return Diagnosis(name, "problem", str(error))


def _tool(name: str) -> str:
    path = find_tool(name)
    return f"{program_version(path)} at {path}"


def _host_compiler() -> str:
    try:
        return f"{host_compiler()} {program_version(host_compiler())}"
    except XbackendError as error:
        raise XbackendError(f"{error}; install g++, or set CXX") from error


def _cache() -> str:
    Cache(cache_root()).check_writable()
    return str(cache_root())


def _gpu() -> str:
    device = find_device()
    return f"{device.name}, {device.arch}, {device.memory_bytes / 2**30:.0f} GiB, driver for {device.driver}"


def _cards() -> str:
    """The cards that `--gpu` can name, and the one that this GPU's times are predicted with."""
    groups = {
        label: ", ".join(card.name for card in cards().values() if card.calibrated is calibrated)
        for label, calibrated in (("calibrated", True), ("from published figures", False))
    }
    parts = [f"{label}: {names}" for label, names in groups.items() if names]
    if device := gpu_if_any():
        card = card_for_device(device)
        advice = ", until `xbackend calibrate` measures it" if card and not card.calibrated else ""
        parts.append(f"this GPU: {card.name if card else f'none, since {lacking(device.arch)}'}{advice}")
    return "; ".join(parts)


def _torch() -> Iterator[Diagnosis]:
    if package_folders("torch") and torch_cuda_major() is None:
        lost = "measuring, torch.compile, `fusion` and `profile` of a script need a CUDA build of it"
        yield Diagnosis("torch", "problem" if gpu_if_any() else "absent", f"was built without CUDA; {lost}")


def _driver() -> Iterator[Diagnosis]:
    """Check the driver against nvcc.

    It loads machine code from any toolkit of its own major version, and PTX only up to its own version.
    """
    try:
        driver, toolkit = find_device().driver, program_version(find_tool("nvcc"))
    except XbackendError:
        return  # the other checks report it
    have, need = (tuple(map(int, re.findall(r"\d+", each)[:2])) for each in (driver, toolkit))
    if have[:1] < need[:1]:
        least = f" ({_FIRST_DRIVERS[need[0]]} or later)" if need[0] in _FIRST_DRIVERS else ""
        cause = f"the driver is for {driver}, and cannot load what nvcc {toolkit} builds"
        remedy = f"install a driver for CUDA {need[0]}{least}"
        if torch_cuda_major() == have[0]:
            remedy = f"set CUDA_HOME to a CUDA {have[0]} toolkit, or {remedy}"
        yield Diagnosis("driver", "problem", f"{cause}; {remedy}")
    elif have < need:
        limit = "it loads that toolkit's machine code, which xbackend launches, but not its PTX"
        yield Diagnosis("driver", "ok", f"for {driver}, older than nvcc {toolkit}: {limit}")
    else:
        yield Diagnosis("driver", "ok", f"for {driver}, which covers nvcc {toolkit}")


def _frontends() -> Iterator[Diagnosis]:
    written = [name for name in frontends() if Suite.open().declaration(name, _TRIAL).is_file()]
    try:
        with tempfile.TemporaryDirectory() as folder:
            cell: dict[str, Any] = {"variants": "controlled", "settings": {"depth": 16}, "predict": False}
            trial = run(_TRIAL, backends=written, out=folder, **cell)
    except XbackendError as error:
        yield Diagnosis("frontends", "problem", str(error))
    else:
        yield from map(_frontend, trial.records)
        for name in (each for each in frontends() if each not in written):
            yield Diagnosis(name, "ok", "installed; the built-in suite has no kernel to try it on")


def _frontend(record: Record) -> Diagnosis:
    backend = record.key.backend
    if record.status.failed:
        return Diagnosis(backend, "problem", f"{record.cause}; {frontends()[backend].install_hint}")
    tools = ", ".join(f"{name} {version}" for name, version in record.artifacts[0].tools.items())
    did = "compiles, launches and verifies" if record.status is Status.OK else "compiles"
    return Diagnosis(backend, "ok", f"{did} ({tools})")
