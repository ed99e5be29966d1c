"""In a worker: run a function eagerly and under torch.compile, and note what each did."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from xbackend.backends.inductor import private
from xbackend.backends.inductor.autograd import nodes_behind
from xbackend.capture.tracer import Tracer
from xbackend.errors import ToolError, UsageError, UserCodeError, XbackendError
from xbackend.judge.nested import mapped
from xbackend.judge.tensors import Copy, hollow, tensors_in
from xbackend.measure.timer import Rival, Timed, Timer
from xbackend.model.fusion import Compiled, Difference, Eager, FusionFindings
from xbackend.model.record import Device
from xbackend.runner.failures import blaming_user, user_error
from xbackend.runner.launched_code import described
from xbackend.runner.messages import FusionJob
from xbackend.runner.targets import load_target, make_input

_SEED = 20240


def examine(job: FusionJob, parcel: Any, tracer: Tracer | str) -> FusionFindings:
    private.check_supported()
    from xbackend.backends.inductor.absent_gpu import absent_gpu
    from xbackend.backends.inductor.eager import OperationLog
    from xbackend.backends.inductor.watch import Watch
    from xbackend.runner.fusion_steps import compiled_program

    function, args = _loaded(job) if parcel is None else parcel
    with blaming_user():
        function = (
            function() if inspect.isclass(function) and issubclass(function, torch.nn.Module) else function
        )
    function, options = _with_options(function, job)
    name = getattr(function, "__qualname__", type(function).__name__)
    notes: dict[str, None] = {}
    with ExitStack() as stack:
        watch = stack.enter_context(Watch(launching=job.device is not None).active())
        if job.device is None:
            stack.enter_context(absent_gpu(job.arch, notes.setdefault))
        with _mentioning(notes), blaming_user(), _needing_no_gpu(job):
            if job.device:
                copy = Copy((function, args), "cuda")
            function, args = copy.value if job.device else hollow((function, args), "cuda")
            program = _Program(args, job.backward)
            with OperationLog() as log:
                expected = program.run(function, log.paused)
        minimum_bytes = log.minimum_bytes(expected)
        if job.device:
            expected, changed = [each.clone() for each in expected], copy.changed()
            copy.restore(changed)
        compiled = torch.compile(function, **options)
        with _compiling(job), OperationLog(lambda: watch.graph_is_running) as between:
            results = program.run(compiled, between.paused)
        watch.is_recording = False
        eager, made = (
            Eager(tuple(log.operations), log.bytes_moved),
            compiled_program(watch, between, job.arch),
        )
        findings = FusionFindings(name, job.arch, None, eager, made, minimum_bytes, notes=tuple(notes))
        if job.device is None:
            return findings
        findings = replace(findings, gpu=job.device.name, difference=_difference(results, expected))
        rivals = [
            Rival(partial(program.step, each), partial(copy.restore, changed))
            for each in (function, compiled)
        ]
        return _with_times(findings, rivals, job.device, tracer)


def _loaded(job: FusionJob) -> tuple[Any, tuple[Any, ...]]:
    torch.manual_seed(_SEED)
    with blaming_user():
        function = load_target(job.target)
        if not callable(function):
            raise UsageError(f"{job.target} is a {type(function).__name__}; name a function or an nn.Module")
        return function, tuple(make_input(text, "cuda" if job.device else "meta") for text in job.inputs)


def _with_options(function: Any, job: FusionJob) -> tuple[Any, dict[str, Any]]:
    """A function that is already compiled keeps its own options."""
    options: dict[str, Any] = {}
    if (original := private.compiled_from(function)) is not None:
        function, options = original, private.compile_options(function)
        if "backend" in options:
            raise UsageError("it was compiled with another backend than Inductor; pass the plain function")
    # A CUDA graph would replay the same kernels, out of sight.
    settings = {
        **(options.get("options") or {}),
        **private.options_of_mode(job.mode),
        "triton.cudagraphs": False,
    }
    if job.device is None and any(settings.get(key) for key in ("max_autotune", "max_autotune_gemm")):
        raise UsageError(
            "max-autotune times kernels while it compiles, so it needs a GPU of that architecture"
        )
    return function, {"options": settings, "dynamic": job.dynamic or options.get("dynamic")}


class _Alias(torch.autograd.Function):  # type: ignore[misc]
    """The same memory, but no leaf: a function may write to its input, which autograd forbids for a leaf."""

    @staticmethod
    def forward(context: Any, tensor: Any) -> Any:
        return tensor.detach()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return gradient


class _Program:
    """One call, and with `backward` the gradients of its results."""

    def __init__(self, args: Sequence[Any], backward: bool) -> None:
        self._args, self._backward = args, backward
        self._seeds: list[Any] = []
        self._leaves: list[Any] = []
        floats = [each for each in tensors_in(args) if each.is_floating_point()]
        chosen = floats if backward and not any(each.requires_grad for each in floats) else []
        self._differentiated = {id(tensor.requires_grad_()) for tensor in chosen}

    def run(self, function: Callable[..., Any], unlogged: Callable[[], Any]) -> list[Any]:
        torch.manual_seed(_SEED)
        results = self._forward(function)
        if self._backward and not self._seeds:
            with unlogged():
                self._prepare([each for each in results if each.requires_grad])
        return [each.detach() for each in (*results, *self._gradients(results))]

    def step(self, function: Callable[..., Any]) -> None:
        self._gradients(self._forward(function))

    def _forward(self, function: Callable[..., Any]) -> list[Any]:
        with torch.set_grad_enabled(self._backward):
            args = mapped(
                lambda each: _Alias.apply(each) if id(each) in self._differentiated else each, self._args
            )
            return tensors_in(function(*args))

    def _prepare(self, roots: list[Any]) -> None:
        if not roots:
            raise UsageError("no result has a gradient, so there is no backward pass; leave backward out")
        self._seeds = [torch.randn_like(each) for each in roots]
        self._leaves = [node.variable for node in nodes_behind(roots) if hasattr(node, "variable")]

    def _gradients(self, results: list[Any]) -> list[Any]:
        if not self._backward:
            return []
        roots = [each for each in results if each.requires_grad]
        return tensors_in(torch.autograd.grad(roots, self._leaves, self._seeds, allow_unused=True))


@contextmanager
def _mentioning(guesses: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except UserCodeError as error:
        raise UserCodeError(
            "\n".join((str(error), *(f"Note: {each}." for each in guesses)))
        ) from error.__cause__


@contextmanager
def _needing_no_gpu(job: FusionJob) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if job.device is None and private.needs_real_data(error):
            raise user_error(
                error, "this needs real values or a driver; run it where there is a GPU"
            ) from error
        raise


@contextmanager
def _compiling(job: FusionJob) -> Iterator[None]:
    """The function ran in eager mode, so what fails now is the compiler."""
    try:
        yield
    except Exception as error:
        inner = private.root_error(error)
        if isinstance(inner, XbackendError):
            raise inner from None
        hint = "" if job.device else "; it may need a GPU to compile"
        first_line = str(inner).strip().partition("\n")[0]
        raise ToolError(f"torch.compile failed ({type(inner).__name__}: {first_line}){hint}") from error


def _difference(results: Sequence[Any], expected: Sequence[Any]) -> Difference | None:
    if not results or [each.shape for each in results] != [each.shape for each in expected]:
        return None
    worst = error_squares = squares = 0.0
    for result, wanted in zip(results, expected, strict=True):
        ours, theirs = (
            (torch.view_as_real(each) if each.is_complex() else each).double() for each in (result, wanted)
        )
        same = (ours == theirs) | (ours.isnan() & theirs.isnan())
        error = (ours - theirs).abs().masked_fill(same, 0).nan_to_num(nan=math.inf, posinf=math.inf)
        worst = max(worst, float(error.max()) if error.numel() else 0.0)
        error_squares += float(error.square().sum())
        squares += float(theirs.nan_to_num(0.0, 0.0, 0.0).square().sum())
    return Difference(worst, math.sqrt(error_squares / (squares or 1.0)))


def _with_times(
    findings: FusionFindings, rivals: Sequence[Rival], device: Device, tracer: Tracer | str
) -> FusionFindings:
    with blaming_user():
        eager, compiled = Timer(device.l2_bytes, tracer).time(rivals)
    eager, compiled = (
        replace(each, launches=described(each.launches, each.codes, {}, device.arch))
        for each in (eager, compiled)
    )
    return replace(
        findings,
        eager=replace(findings.eager, launches=eager.launches, timing=eager.timing, host_us=eager.host_us),
        compiled=_timed(findings.compiled, compiled),
    )


def _timed(compiled: Compiled, timed: Timed) -> Compiled:
    times: dict[str, list[float]] = {}
    for launch in timed.launches:
        times.setdefault(launch.name, []).append(launch.time_us)
    kernels = tuple(
        replace(kernel, time_us=own.pop(0) if (own := times.get(kernel.name)) else None)
        for kernel in compiled.kernels
    )
    return replace(
        compiled, kernels=kernels, launches=timed.launches, timing=timed.timing, host_us=timed.host_us
    )
