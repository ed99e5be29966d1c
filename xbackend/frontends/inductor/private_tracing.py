"""The private names by which torch.compile is kept from its caches, and run on a stand-in GPU."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch

from xbackend.frontends.inductor import private
from xbackend.frontends.private_names import PrivateNames
from xbackend.frontends.stand_in import NO_CLOCK

NAMES = PrivateNames(
    {
        "compile_frame": "torch._dynamo.convert_frame:_compile",
        "compile_fx": "torch._inductor.compile_fx:compile_fx",
        "make_fake": "torch._subclasses.fake_tensor:FakeTensorConverter.from_real_tensor",
        "FrameAnswer": "torch._dynamo.types:ConvertFrameReturn",
        "Strategy": "torch._dynamo.types:FrameExecStrategy",
        "Action": "torch._dynamo.types:FrameAction",
        "FloatSource": "torch._dynamo.source:FloatTensorSource",
        "candidates": "torch._inductor.runtime.triton_heuristics:CachingAutotuner@compile_results",
        "make_launcher": "torch._inductor.runtime.triton_heuristics:TritonCompileResult.make_launcher",
    },
    private.unsupported,
)
_UNCACHED: dict[str, dict[str, Any]] = {
    "inductor_config": {
        "compile_threads": 1,
        # Or max-autotune would compile in threads, which share one standard output.
        "precompilation_timeout_seconds": 0,
        "fx_graph_cache": False,
        "autotune_local_cache": False,
    },
    "dynamo_config": {"automatic_dynamic_local_pgo": False, "suppress_errors": False},
    "functorch_config": {"enable_autograd_cache": False},
}
_SETTINGS: dict[str, dict[str, Any]] = {
    # Inductor's own launcher would go past Triton's, straight to the driver.
    "inductor_config": {"use_static_cuda_launcher": False},
    # The backward pass is compiled with the forward pass, while the stand-ins for that are in place.
    "functorch_config": {"force_non_lazy_backward_lowering": True},
}
# These options time candidates, or launch kernels from C++.
_NEED_A_GPU = (
    *("max_autotune", "max_autotune_gemm", "coordinate_descent_tuning"),
    *("benchmark_fusion", "benchmark_combo_kernel", "cpp_wrapper"),
    *("triton.autotune_at_compile_time", "triton.multi_kernel"),
)


def is_users_tensor(source: Any) -> bool:
    """Whether Dynamo found a tensor here, and did not make it of a Python float."""
    return source is not None and not isinstance(source, NAMES.get("FloatSource"))


def left_alone() -> Any:
    """Dynamo's answer for a frame that it should run as it is, with all that the frame calls."""
    skip = NAMES.get("Action").SKIP
    return NAMES.get("FrameAnswer")(frame_exec_strategy=NAMES.get("Strategy")(skip, skip))


def without_timing(options: dict[str, Any], note: Callable[[str], None], *others: str) -> dict[str, bool]:
    """The settings that switch off what a stand-in cannot do, and `others`. `note` is told of them.

    An option may be set for this compile, in Inductor's config or in the environment.
    """
    config = private.get("inductor_config")
    dropped = [name for name in (*_NEED_A_GPU, *others) if options.get(name, getattr(config, name))]
    if dropped:
        note(f"{NO_CLOCK}, so torch.compile ran without {', '.join(dropped)}; on a GPU it may be faster")
    return dict.fromkeys(dropped, False)


def _compile_in(stack: ExitStack, folder: str, *caches: Callable[[], None], delete: bool) -> None:
    private.with_settings(stack, _UNCACHED)
    stack.enter_context(mock.patch.dict(os.environ))
    stack.enter_context(private.get("fresh_cache")(dir=folder, delete=delete))
    # Inductor names its own ptxas in the environment just once, and the environment is put back afterwards.
    for forget in (*caches, private.get("forget_device"), private.get("forget_ptxas")):
        forget()
        stack.callback(forget)


def compile_afresh(stack: ExitStack) -> None:
    """Make torch.compile work in this process and use no cache, so that every step can be watched."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="xbackend-"))
    _compile_in(stack, folder, torch.compiler.reset, delete=True)


@contextmanager
def compiling_apart(folder: str) -> Iterator[None]:
    """Compile one frame for the stand-in. Its files stay in this folder, and nothing in Inductor's caches."""
    with ExitStack() as stack:
        private.with_settings(stack, _SETTINGS)
        _compile_in(stack, folder, delete=False)
        yield
