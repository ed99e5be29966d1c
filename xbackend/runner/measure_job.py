"""In the GPU worker: verify a group of rivals, then time those that are right."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xbackend.backends import load_backend
from xbackend.errors import ToolError, WrongResult
from xbackend.model.record import Check, Failure, Status
from xbackend.runner.failures import failure_from
from xbackend.runner.messages import Failed, Measured, MeasureJob, Started, WarmUpJob
from xbackend.suite.loader import Suite

if TYPE_CHECKING:
    from xbackend.runner.bench import Bench

Send = Callable[[object], None]
_ILLEGAL = ("illegal", "misaligned address", "invalid address", "invalid program counter")


@dataclass(frozen=True)
class _Verified:
    cell: int
    call: Callable[[], object]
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


def measure_rivals(job: MeasureJob, send: Send) -> None:
    suite = Suite(job.suite)
    current: int | None = None

    def start(cell: int | None, launching: bool = False) -> None:
        nonlocal current
        current = cell
        send(Started(cell, launching))

    def report(error: Exception) -> bool:
        """Whether the context is still usable."""
        sticky = _context_error()
        send(Failed(current, _launch_failure(sticky or error, suite), fatal=sticky is not None))
        return sticky is None

    try:
        _require_torch()
        from xbackend.measure.timer import Timer
        from xbackend.runner.bench import Bench

        bench, timer = Bench(job), Timer(job.device.l2_bytes)
    except Exception as error:
        report(error)
        return
    verified = []
    for cell in range(len(job.cells)):
        try:
            verified.append(_verify(bench, cell, start))
        except Exception as error:
            if not report(error):
                return
    if not verified:
        return
    try:
        start(None)
        timed = timer.time(
            [each.call for each in verified],
            lambda index: start(None) if index is None else start(verified[index].cell, launching=True),
        )
    except Exception as error:
        report(error)
        return
    for each, result in zip(verified, timed, strict=True):
        send(Measured(each.cell, each.check, result.timing, result.launches, each.metrics))


def _verify(bench: "Bench", cell: int, start: Callable[[int, bool], None]) -> _Verified:
    def announce(launching: bool) -> None:
        start(cell, launching)

    announce(False)
    call, check = bench.verify(cell, announce)
    metrics = bench.metrics(cell, announce)
    return _Verified(
        cell, call, check, {name: value for name, value in metrics.items() if math.isfinite(value)}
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


def _launch_failure(error: Exception, suite: Suite) -> Failure:
    message = str(error).partition("\n")[0]
    if isinstance(error, WrongResult):
        return Failure(Status.WRONG_RESULT, message)
    if "out of memory" in message.lower():
        return Failure(
            Status.OUT_OF_MEMORY, "the GPU has too little free memory; set a smaller size", message
        )
    illegal = any(sign in message.lower() for sign in _ILLEGAL)
    return failure_from(error, suite, Status.ILLEGAL_ACCESS if illegal else Status.LAUNCH_ERROR)
