"""torch.compile on the stand-in. Inductor writes its kernels, and Triton compiles one only to predict it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from xbackend.frontends.host_memory import untouched_bytes
from xbackend.frontends.inductor import private
from xbackend.frontends.inductor.library_calls import allows_tf32
from xbackend.frontends.inductor.private_recording import (
    NAMES,
    generated_launch,
    uncompiled,
    wrapped_once_loaded,
)
from xbackend.frontends.inductor.private_tracing import without_timing
from xbackend.frontends.library.stand_in import buffer_of
from xbackend.frontends.stand_in import StandInGpu, standing_in
from xbackend.model.card import Card
from xbackend.model.steps.timeline import Call
from xbackend.predicting.steps import estimated_events
from xbackend.recording.stand_in.contents import Contents
from xbackend.recording.stand_in.launches import MOST_CANDIDATES, DistinctLaunch, LoggingGpu
from xbackend.recording.stand_in.native import StandInRuntime
from xbackend.recording.values import Values, operator_traffic, tensors_in

_SETTINGS = {
    "compile_threads": 1,
    # A cached graph would come without the hooks that tell its kernels' places.
    **dict.fromkeys(("fx_graph_cache", "fx_graph_remote_cache"), False),
    **dict.fromkeys(("autotune_local_cache", "autotune_remote_cache", "use_static_cuda_launcher"), False),
}


class GeneratedKernels:
    def __init__(self, gpu: LoggingGpu, card: Card, contents: Contents, runtime: StandInRuntime) -> None:
        self._gpu, self._card, self._contents, self._runtime = gpu, card, contents, runtime
        self._precompile: Callable[[Any], None]

    def watch(self, stack: ExitStack) -> None:
        wrappers: dict[str, Callable[..., Any]] = {
            "compile_fx": self._compile_without_timing,
            "padding_timer": lambda *_: self._estimated_ms,
            "select_driver": lambda *_: None,
            "precompile": self._put_off,
            "run_generated": self._run,
            **dict.fromkeys(("compile_frame", "compile_graph"), self._reading_constants),
            **dict.fromkeys(("find_constants", "fold_constants"), _fold),
        }
        for name, wrapper in wrappers.items():
            stack.enter_context(wrapped_once_loaded(name, wrapper))

    def _compile_without_timing(self, compile_fx: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        config, options = private.get("inductor_config"), keywords.get("config_patches") or {}
        changes = _SETTINGS | without_timing(options, self._gpu.note, "max_autotune_pointwise")
        # Inductor applies the options by calling itself again without them.
        if all(getattr(config, name) == value for name, value in changes.items()) and not options:
            return compile_fx(*args, **keywords)
        return compile_fx(*args, **keywords | {"config_patches": options | changes})

    @uncompiled
    def _reading_constants(self, run: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """The compiler reads small tensors out of any mode's sight, to put their values into kernels."""
        with self._runtime.giving_contents():
            return run(*args, **keywords)

    def _estimated_ms(self, function: Callable[[], Any]) -> float:
        """The time by which Inductor decides whether to pad a matrix product."""
        values, times_us, card = Values(), list[float](), self._card

        class Estimating(private.get("DispatchMode")):  # type: ignore[misc]
            def __torch_dispatch__(
                self, operator: Any, types: Any, args: Any = (), keywords: Any = None
            ) -> Any:
                result = operator(*args, **(keywords := keywords or {}))
                if not private.launches_nothing(operator):
                    call = Call(
                        operator.name().partition(".")[0],
                        values.inputs(operator, args, keywords),
                        values.outputs(result),
                        traffic=operator_traffic(operator, args, keywords, result),
                        allows_tf32=allows_tf32(operator.name()),
                    )
                    times_us.extend(each.time_us for each in estimated_events(call, card) or ())
                return result

        # Inductor has switched off all modes, its own among them.
        keys, excluding = private.get("DispatchKey"), NAMES.get("excluding_key")
        with (
            private.get("without_modes")(),
            excluding(keys.Python, False),
            excluding(keys.PythonTLSSnapshot, False),
            Estimating(),
        ):
            function()
        return sum(times_us) / 1000

    def _put_off(self, precompile: Callable[[Any], None], /, *args: Any, **keywords: Any) -> None:
        self._precompile = precompile

    @uncompiled
    def _run(self, run: Callable[..., Any], autotuner: Any, /, *args: Any, **keywords: Any) -> None:
        name, _, written = generated_launch(autotuner, args)

        def describe() -> DistinctLaunch:
            with private.get("without_modes")():
                copies = self._on_host(args)
            return DistinctLaunch(name, partial(self._launch_apart, autotuner, copies))

        sizes = (each.shape if torch.is_tensor(each) else each for each in args)
        self._gpu.log.add_kernel((autotuner, *(repr(each) for each in sizes)), describe)
        for each in tensors_in(written):
            self._contents.doubt(each)

    def _on_host(self, args: Sequence[Any]) -> list[Any]:
        """Arguments of the same layouts, with the values that are known. Keeping the program's own would
        change when torch frees and reuses them.
        """
        storages: dict[int, Any] = {}

        def copy(tensor: Any) -> Any:
            storage = tensor.untyped_storage()
            if (key := private.storage_of(tensor)) not in storages:
                storages[key] = untouched_bytes(max(1, storage.nbytes()))
                if storage.nbytes() and (tensor.is_cpu or self._contents.held_by(tensor)):
                    storages[key].numpy()[:] = buffer_of(storage).content
            empty = torch.empty(0, dtype=tensor.dtype, device="cpu")
            return empty.set_(
                storages[key].untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
            )

        return [copy(each) if torch.is_tensor(each) else each for each in args]

    def _launch_apart(self, autotuner: Any, args: Sequence[Any], enough_us: float) -> StandInGpu:
        from xbackend.frontends.inductor.stand_in import launcher_of, with_registers

        apart = StandInGpu(
            self._gpu.arch, self._card, executes=False, most_candidates=MOST_CANDIDATES, enough_us=enough_us
        )
        with (
            standing_in(apart),
            private.get("inductor_config").patch(_SETTINGS),
            private.wrapped("compile_config", with_registers),
            private.replaced("load_kernels", lambda autotuner: None),
        ):
            self._precompile(autotuner)
            launcher_of(autotuner)(*args, stream=0)
        return apart


def _fold(fold: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    from xbackend.frontends.inductor.absent_gpu import fold_on_the_host

    return fold_on_the_host(fold, *args, **keywords)
