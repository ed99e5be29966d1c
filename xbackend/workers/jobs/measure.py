"""In the GPU worker: judge a group of rivals, and time those that are right."""

import contextlib
import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from xbackend.errors import ToolError, WrongResult, XbackendError
from xbackend.frontends.base import probe_compiler
from xbackend.frontends.failures import failure_from
from xbackend.model.frontend import INDUCTOR
from xbackend.model.runs.record import Device, Failure, Limits, Status
from xbackend.profiling.tracer import Tracer
from xbackend.workers.messages import CompareJob, Failed, Measured, MeasureJob, Send, Started, WarmUpJob

if TYPE_CHECKING:
    from xbackend.predicting.fit import Fit

_LIMITS: dict[Device, Limits] = {}

_ILLEGAL_ACCESS_TEXTS = ("illegal", "misaligned address", "invalid address", "invalid program counter")


def warm_up(job: WarmUpJob) -> None:
    # Whatever fails here fails again, and is reported, when a cell needs it.
    with contextlib.suppress(Exception):
        _require_torch()
    for backend in job.backends:
        with contextlib.suppress(ToolError):
            probe_compiler(backend)
    if INDUCTOR in job.backends:
        with contextlib.suppress(Exception):
            import torch

            # Its first call imports the compiler, which takes seconds.
            torch.compiler.reset()


def _require_torch() -> None:
    try:
        import torch

        torch.cuda.synchronize()
    except Exception as error:
        raise ToolError(f"torch cannot use the GPU ({error}); see `xbackend doctor`") from error


def measure_rivals(
    job: MeasureJob | CompareJob, parcel: Any, tracer: Tracer | str, send: Send, may_fault: bool
) -> None:
    """Judge and time the job's cells, and send a Measured or a Failed for each.

    `may_fault` says that this process can be replaced after a GPU fault, so any extreme input may be tried.
    """
    current: int | None = None

    def start(cell: int | None, launching: bool = False) -> None:
        nonlocal current
        current = cell
        send(Started(cell, launching))

    def report(error: BaseException) -> bool:
        """Send the error as the current cell's failure. Returns whether the CUDA context is still usable."""
        sticky = _context_error()
        send(Failed(current, _launch_failure(sticky or error, error), fatal=sticky is not None))
        return sticky is None

    try:
        _require_torch()
        from xbackend.judge.callables.compare_bench import CompareBench
        from xbackend.judge.contest import contest
        from xbackend.judge.observer import Observer
        from xbackend.judge.probe_bench import Bench
        from xbackend.measure.timer import Timer

        timer = Timer(job.device.l2_bytes, tracer)
        observer = Observer("cuda", tracer if isinstance(tracer, Tracer) else None)
        bench = Bench(job, observer) if isinstance(job, MeasureJob) else CompareBench(job, parcel, observer)
    except Exception as error:
        if isinstance(job, CompareJob) and isinstance(error, XbackendError):
            # Without the reference there is nothing to compare with.
            raise
        report(error)
        return
    trials, metrics, passed = {}, {}, {}
    for cell in range(len(job.cells)):
        try:
            start(cell)
            trial = bench.admit(cell, partial(start, cell))
            found = bench.metrics(cell, partial(start, cell))
            trials[cell] = trial
            metrics[cell] = {name: each for name, each in found.items() if math.isfinite(each)}
        except (Exception, SystemExit) as error:
            if not report(error):
                return
    try:
        for cell, outcome in contest(bench, trials, timer, start):
            if isinstance(outcome, WrongResult):
                send(Failed(cell, _launch_failure(outcome, outcome)))
            else:
                passed[cell] = outcome
        start(None)
        work = bench.work(
            min((each.timing.median_us or math.inf for _, each in passed.values()), default=math.inf)
        )
        measured = {
            cell: Measured(
                cell,
                check,
                each.timing,
                each.launches,
                each.codes,
                metrics[cell],
                work,
                each.warm_timing,
                each.host_us,
            )
            for cell, (check, each) in passed.items()
        }
        for message in measured.values():
            send(message)
        start(None, launching=True)
        # Last, so that a fault or a hang on values that the user never gave costs no row its time.
        for cell, name, is_right in bench.extremes(may_fault) if isinstance(bench, CompareBench) else ():
            check = measured[cell].check
            measured[cell] = replace(
                measured[cell], check=replace(check, extremes={**check.extremes, name: is_right})
            )
            send(measured[cell])
    except (Exception, SystemExit) as error:
        report(error)


def limits_of(device: Device, tracer: Tracer | str) -> Limits | None:
    """The GPU's limits, measured once in a process; None if it has too little free memory for that."""
    _require_torch()
    import torch

    from xbackend.judge.guards import is_under_sanitizer
    from xbackend.measure.limits import measure_limits
    from xbackend.measure.timer import Timer

    # They would be the sanitizer's limits, and not the GPU's.
    if is_under_sanitizer():
        return None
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


def fitted_card(device: Device, source: str, tracer: Tracer | str) -> "Fit":
    _require_torch()
    from xbackend.measure.card_calibration import calibrate_card, time_probes

    return calibrate_card(device, source, partial(time_probes, device, tracer))


def _context_error() -> Exception | None:
    """The sticky error that has broken the CUDA context, as an illegal access does; None if it works."""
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
    """A failed launch as a Failure.

    `error` is the context's sticky error if there is one, and `raised` is the exception that was caught,
    whose traceback has the user's line.
    """
    message = str(error).partition("\n")[0]
    if isinstance(error, WrongResult):
        return Failure(Status.WRONG_RESULT, message, check=str(error.check))
    if "out of memory" in message.lower():
        return Failure(
            Status.OUT_OF_MEMORY, "the GPU has too little free memory; set a smaller size", message
        )
    illegal = any(sign in message.lower() for sign in _ILLEGAL_ACCESS_TEXTS)
    return (
        failure_from(error, Status.ILLEGAL_ACCESS) if illegal else failure_from(raised, Status.LAUNCH_ERROR)
    )
