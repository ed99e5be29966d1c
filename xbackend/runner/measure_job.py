"""In the GPU worker: verify a group of rivals, then time those that are right."""

import contextlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xbackend.backends import load_backend
from xbackend.capture.tracer import Tracer
from xbackend.errors import ToolError, WrongResult, XbackendError
from xbackend.model.record import Check, Device, Failure, Limits, Status
from xbackend.runner.failures import failure_from
from xbackend.runner.messages import CompareJob, Failed, Measured, MeasureJob, Started, WarmUpJob

if TYPE_CHECKING:
    from xbackend.measure.timer import Rival
    from xbackend.runner.bench import Bench
    from xbackend.runner.callable_bench import CallableBench

_LIMITS: dict[Device, Limits] = {}

Send = Callable[[object], None]
_ILLEGAL = ("illegal", "misaligned address", "invalid address", "invalid program counter")


@dataclass(frozen=True)
class _Verified:
    cell: int
    rival: "Rival"
    check: Check
    metrics: dict[str, float]


def warm_up(job: WarmUpJob) -> None:
    # Whatever fails here fails again, and is reported, when a cell needs it.
    with contextlib.suppress(Exception):
        _require_torch()
    for backend in job.backends:
        with contextlib.suppress(ToolError):
            load_backend(backend)


def _require_torch() -> None:
    try:
        import torch

        torch.cuda.synchronize()
    except Exception as error:
        raise ToolError(f"torch cannot use the GPU ({error}); see `xbackend doctor`") from error


def measure_rivals(job: MeasureJob | CompareJob, parcel: Any, tracer: Tracer | str, send: Send) -> None:
    current: int | None = None

    def start(cell: int | None, launching: bool = False) -> None:
        nonlocal current
        current = cell
        send(Started(cell, launching))

    def report(error: BaseException) -> bool:
        """Whether the context is still usable."""
        sticky = _context_error()
        send(Failed(current, _launch_failure(sticky or error, error), fatal=sticky is not None))
        return sticky is None

    try:
        _require_torch()
        from xbackend.measure.timer import Timer
        from xbackend.runner.bench import Bench
        from xbackend.runner.callable_bench import CallableBench

        timer = Timer(job.device.l2_bytes, tracer)
        bench = Bench(job) if isinstance(job, MeasureJob) else CallableBench(job, parcel)
    except Exception as error:
        if isinstance(job, CompareJob) and isinstance(error, XbackendError):
            # Without the reference there is nothing to compare with.
            raise
        report(error)
        return
    verified = []
    for cell in range(len(job.cells)):
        try:
            verified.append(_verify(bench, cell, start))
        except (Exception, SystemExit) as error:
            if not report(error):
                return
    if not verified:
        return
    try:
        start(None)
        timed = timer.time(
            [each.rival for each in verified],
            lambda index: start(None) if index is None else start(verified[index].cell, launching=True),
        )
    except Exception as error:
        report(error)
        return
    for each, result in zip(verified, timed, strict=True):
        send(
            Measured(
                each.cell,
                each.check,
                result.timing,
                result.launches,
                result.codes,
                each.metrics,
                bench.work,
                result.warm_timing,
                result.host_us,
            )
        )


def limits_of(device: Device, tracer: Tracer | str) -> Limits | None:
    """Measured once in a process. A GPU with too little free memory for that has none."""
    # Under compute-sanitizer they would be its limits, and not the GPU's.
    if any(name.startswith("NV_SANITIZER_INJECTION") for name in os.environ):
        return None
    _require_torch()
    import torch

    from xbackend.measure.limits import measure_limits
    from xbackend.measure.timer import Timer

    if device not in _LIMITS:
        try:
            with contextlib.suppress(torch.OutOfMemoryError), torch.autocast("cuda", enabled=False):
                _LIMITS[device] = measure_limits(Timer(device.l2_bytes, tracer), device)
            torch.cuda.empty_cache()
        except RuntimeError as error:
            raise ToolError(
                f"the GPU's limits cannot be measured ({error}); see `xbackend doctor`"
            ) from error
    return _LIMITS.get(device)


def _verify(bench: "Bench | CallableBench", cell: int, start: Callable[[int, bool], None]) -> _Verified:
    def announce(launching: bool) -> None:
        start(cell, launching)

    announce(False)
    rival, check = bench.verify(cell, announce)
    metrics = bench.metrics(cell, announce)
    return _Verified(
        cell, rival, check, {name: value for name, value in metrics.items() if math.isfinite(value)}
    )


def _context_error() -> Exception | None:
    """After an illegal access, every later CUDA call of the process fails the same way."""
    try:
        import torch

        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except ImportError:
        return None
    except Exception as error:
        return error
    return None


def _launch_failure(error: BaseException, raised: BaseException) -> Failure:
    """`error` is the context's own if it has one, and `raised` knows the user's line."""
    message = str(error).partition("\n")[0]
    if isinstance(error, WrongResult):
        return Failure(Status.WRONG_RESULT, message)
    if "out of memory" in message.lower():
        return Failure(
            Status.OUT_OF_MEMORY, "the GPU has too little free memory; set a smaller size", message
        )
    illegal = any(sign in message.lower() for sign in _ILLEGAL)
    return (
        failure_from(error, Status.ILLEGAL_ACCESS) if illegal else failure_from(raised, Status.LAUNCH_ERROR)
    )
