"""The user's own launches as calls, and the other places where the host stops launching."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, cached_property, partial
from typing import Any
from unittest import mock

from xbackend.frontends.inductor import private
from xbackend.frontends.inductor.private_recording import uncompiled, wrapped_once_loaded
from xbackend.frontends.stand_in import Launched
from xbackend.model.code.names import short_name
from xbackend.model.steps.timeline import Call, Cause
from xbackend.recording.notebook import Notebook
from xbackend.recording.stand_in.launches import LoggingGpu
from xbackend.recording.values import bytes_of, tensors_in, with_regions
from xbackend.toolchain.demangle import demangle

_SYNCHRONIZING = {
    "synchronize": "cudaDeviceSynchronize",
    "synchronize_stream": "cudaStreamSynchronize",
    "synchronize_event": "cudaEventSynchronize",
}


class _Watched(threading.local):
    is_launching = False

    def run(self, launch: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        before, self.is_launching = self.is_launching, True
        try:
            return launch(*args, **keywords)
        finally:
            self.is_launching = before


class OwnLaunches:
    def __init__(self, notebook: Notebook) -> None:
        self._notebook, self._watched = notebook, _Watched()

    def watch(self, stack: ExitStack) -> None:
        wrappers: dict[str, Callable[..., Any]] = {
            "run_triton": self._run_triton,
            "run_numba": self._run_numba,
            "compile_triton": partial(self._hold, Cause.COMPILING, "triton.jit"),
            "time_candidate": partial(self._hold, Cause.AUTOTUNING, "triton.autotune"),
            "autotune": partial(self._hold, Cause.AUTOTUNING, "torch.compile"),
            "descend": partial(self._hold, Cause.AUTOTUNING, "torch.compile"),
            "next_batch": partial(self._hold, Cause.LOADING, "DataLoader"),
            **{name: partial(self._synchronize, shown) for name, shown in _SYNCHRONIZING.items()},
        }
        for name, wrapper in wrappers.items():
            stack.enter_context(wrapped_once_loaded(name, wrapper))
        stack.enter_context(mock.patch.object(LoggingGpu, "launch", self._launcher(LoggingGpu.launch)))

    def _launcher(self, launch: Callable[..., None]) -> Callable[..., None]:
        """On the stand-in, the launches of a compiler that is not watched here become calls too."""

        def noted(gpu: LoggingGpu, launched: Launched, memory: Any) -> None:
            if self._watched.is_launching or not self._notebook.is_listening:
                return launch(gpu, launched, memory)
            first = self._notebook.mark()
            launch(gpu, launched, memory)
            self._note(_readable(launched.kernel), (), None, None, first)

        return noted

    @uncompiled
    def _hold(self, cause: Cause, name: str, run: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        with self._notebook.interrupted(cause, name):
            return run(*args, **keywords)

    @uncompiled
    def _synchronize(self, name: str, run: Callable[..., Any], /, *args: Any) -> Any:
        if not self._notebook.is_listening:
            return run(*args)
        first, result = self._notebook.mark(), run(*args)
        self._notebook.add_interruption(Cause.WAIT, self._notebook.place(name), first)
        return result

    @uncompiled
    def _run_triton(self, run: Callable[..., Any], kernel: Any, /, *args: Any, **keywords: Any) -> Any:
        if keywords.get("warmup") or not self._notebook.is_listening:
            return run(kernel, *args, **keywords)
        first, result = self._notebook.mark(), self._watched.run(run, kernel, *args, **keywords)
        given = dict(zip(kernel.arg_names, args, strict=False)) | keywords
        named = {name: _plain(given[name]) for name in kernel.arg_names if name in given}
        with self._notebook.paused():
            traffic = self._uses.traffic(kernel, {name: with_regions(each) for name, each in named.items()})
        written = {each.region.storage for each in traffic.writes}
        outputs = [each for each in tensors_in(list(named.values())) if private.storage_of(each) in written]
        inputs = [named.get(name) for name in kernel.arg_names]
        self._note(private.kernel_name(kernel), inputs, outputs, bytes_of(traffic), first)
        return result

    @uncompiled
    def _run_numba(self, run: Callable[..., Any], kernel: Any, args: Any, /, *configuration: Any) -> Any:
        if not self._notebook.is_listening:
            return run(kernel, args, *configuration)
        first, result = self._notebook.mark(), self._watched.run(run, kernel, args, *configuration)
        self._note(kernel.py_func.__name__, args, None, None, first)
        return result

    @cached_property
    def _uses(self) -> Any:
        from xbackend.frontends.inductor.own_kernels import KernelUses

        return KernelUses()

    def _note(
        self, name: str, inputs: Any, outputs: Any, traffic: tuple[int, int] | None, first: int
    ) -> None:
        notebook, values = self._notebook, self._notebook.values
        asker, operator = notebook.callers.asker(), notebook.thread.running
        call = Call(
            name,
            tuple(map(values.of, inputs)),
            None if outputs is None else values.outputs(outputs),
            asker.caller,
            asker.phase,
            Call(operator, None, None, asker.caller, asker.phase, asker.parent) if operator else asker.parent,
            traffic=traffic,
        )
        notebook.add_call(call, asker, first)


@cache
def _readable(symbol: str) -> str:
    return short_name(demangle([symbol])[symbol])


def _plain(value: Any) -> Any:
    """The tensor behind a descriptor, or else the value."""
    return value.base if hasattr(value, "block_shape") and hasattr(value, "base") else value
