"""torch.compile on a stand-in GPU.

Dynamo takes each CPU tensor for a fake CUDA one, so Inductor writes the kernels that it would for a GPU.
The generated Python then runs on the CPU tensors.
"""

import functools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from triton.runtime.errors import OutOfResources

from xbackend.frontends.inductor import private
from xbackend.frontends.inductor import private_tracing as tracing
from xbackend.frontends.library.queries import GPU
from xbackend.frontends.stand_in import Launched, current_gpu
from xbackend.frontends.triton.stand_in import launching, load
from xbackend.frontends.triton.user_kernels import refusal_of
from xbackend.frontends.tuning import CannotRun, choose
from xbackend.model.code.build import Build
from xbackend.model.frontend import INDUCTOR


def _as_on_gpu(convert: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    fake = convert(*args, **keywords)
    if tracing.is_users_tensor(keywords.get("source")) and fake.device.type == "cpu":
        fake.fake_device = GPU
    return fake


def _for_the_host(compile_graph: Callable[..., Any], lowering: Any) -> Any:
    """The generated module, changed to allocate on the CPU and to launch on the stand-in."""
    module = compile_graph(lowering)
    module.empty_strided_cuda = lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype)
    module.get_raw_stream = lambda device: 0
    for autotuner in private.autotuners_of(module).values():
        autotuner.run = launcher_of(autotuner)
    return module


def launcher_of(autotuner: Any) -> Callable[..., None]:
    """A function that launches the predicted best of a compiled kernel's candidates on the stand-in."""
    source = Path(private.source_file_of(autotuner))
    return functools.partial(_run, autotuner, source.name, source.read_text(encoding="utf-8"))


def _run(autotuner: Any, file: str, source: str, *args: Any, **keywords: Any) -> None:
    gpu, candidates = current_gpu(), tracing.NAMES.of(autotuner, "candidates")

    def launch(candidate: Any) -> None:
        config = private.config_values(candidate.config)

        def as_generated(launched: Launched) -> Launched:
            def describe() -> Build:
                return replace(launched.describe(), generated=source, generated_file=file, config=config)

            return replace(launched, origin=INDUCTOR, describe=describe)

        with launching(as_generated):
            tracing.NAMES.of(candidate, "make_launcher")()(*args, **keywords)

    def try_one(candidate: Any) -> None:
        try:
            load(candidate.kernel)
        except OutOfResources as error:
            raise CannotRun(refusal_of(error)) from None
        launch(candidate)

    if len(candidates) == 1:
        return launch(candidates[0])
    if autotuner not in gpu.choices:
        entrants = [(private.config_values(c.config), functools.partial(try_one, c)) for c in candidates]
        gpu.choices[autotuner] = choose(candidates[0].kernel.name, entrants)
    gpu.choices[autotuner].tell(gpu)
    return launch(candidates[gpu.choices[autotuner].position])


def _fits(candidate: Any) -> bool:
    try:
        load(candidate.kernel)
    except OutOfResources:
        return False
    return True


def with_registers(compile_config: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """A compiled candidate with its register count, for which Inductor may add another."""
    _fits(candidate := compile_config(*args, **keywords))
    return candidate


def _untimed(compile_fx: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    """Compile a graph without the options that time candidates or replay launches."""
    options = keywords.get("config_patches") or {}
    dropped = tracing.without_timing(options, current_gpu().note, "triton.cudagraphs")
    return compile_fx(*args, **keywords | {"config_patches": options | dropped})


@contextmanager
def standing_in() -> Iterator[None]:
    with ExitStack() as lasting:

        @functools.cache
        def folder() -> str:
            private.check_supported()
            tracing.NAMES.check()
            # What is compiled now must not serve a real GPU later.
            lasting.callback(torch.compiler.reset)
            return lasting.enter_context(tempfile.TemporaryDirectory(prefix="xbackend-"))

        def compile_frame(
            compile_it: Callable[..., Any], code: Any, scope: Any, *args: Any, **keywords: Any
        ) -> Any:
            # After a graph break, Dynamo would go on to compile the stand-in and the simulator.
            if scope.get("__name__", "").startswith("xbackend."):
                return tracing.left_alone()
            from xbackend.frontends.inductor.absent_gpu import compiling_without_gpu

            gpu = current_gpu()
            with (
                tracing.compiling_apart(folder()),
                compiling_without_gpu(gpu.arch, gpu.note),
                tracing.NAMES.wrapped("make_fake", _as_on_gpu),
                private.wrapped("compile_graph", _for_the_host),
                private.wrapped("compile_config", with_registers),
                tracing.NAMES.wrapped("compile_fx", _untimed),
            ):
                return compile_it(code, scope, *args, **keywords)

        with tracing.NAMES.wrapped("compile_frame", compile_frame):
            yield
