"""Let torch and Inductor work for a GPU that is not there, on tensors that have a layout and no data."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import triton
from triton.runtime.autotuner import Autotuner

from xbackend.backends.inductor import private
from xbackend.backends.inductor.autograd import run_backward
from xbackend.backends.triton import compiling_for
from xbackend.model.arch import ARCHITECTURES, arch_number

aten = torch.ops.aten
# Neither 0 nor 1, which a compiler would fold away.
_ASSUMED_INTEGER, _ASSUMED_FLOAT = 2, 1.5
_FLASH_WIDTH, _EFFICIENT_ALIGNMENT_BYTES = 256, 16


def _properties(arch: str) -> SimpleNamespace:
    facts = ARCHITECTURES[arch]
    major, minor = divmod(arch_number(arch), 10)
    unit = facts.multiprocessor
    return SimpleNamespace(
        name=f"NVIDIA {facts.gpu}",
        gcnArchName=facts.gpu,
        major=major,
        minor=minor,
        multi_processor_count=facts.multiprocessors,
        regs_per_multiprocessor=unit.registers,
        max_threads_per_multi_processor=unit.threads,
        max_threads_per_block=1024,
        warp_size=32,
        L2_cache_size=facts.l2_bytes,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=unit.shared_bytes - unit.reserved_shared_bytes,
        shared_memory_per_multiprocessor=unit.shared_bytes,
        total_memory=80 << 30,
    )


@contextmanager
def absent_gpu(arch: str, note: Callable[[str], None]) -> Iterator[None]:
    """Inside, every new tensor is fake. `note` is told of each guess that a GPU would have settled."""
    properties = _properties(arch)

    def describe(device: Any = None) -> Any:
        return properties

    def attend(*args: Any, **keywords: Any) -> Any:
        note(
            "attention's kernel was picked from its types and sizes; a GPU may pick another, such as cuDNN's"
        )
        return _attention(*args, **keywords)

    def skipping(run: Callable[..., Any]) -> Callable[..., Any]:
        def launch(kernel: Any, *args: Any, **keywords: Any) -> Any:
            if keywords.get("warmup"):
                return run(kernel, *args, **keywords)
            note("your own Triton kernels are left out of eager mode's operations and bytes")
            return None

        return launch

    def fold_on_the_host(fold: Callable[..., Any], *args: Any) -> Any:
        with _on_the_host():
            return fold(*args)

    def as_with_a_gpu(step: Callable[..., Any], *args: Any) -> Any:
        # Inductor's heuristics ask this. Only here, since elsewhere a yes would start the driver.
        with mock.patch.object(torch.cuda, "is_available", lambda: True):
            return step(*args)

    with ExitStack() as stack:
        patches: tuple[AbstractContextManager[Any], ...] = (
            compiling_for(arch_number(arch)),
            mock.patch.object(torch.cuda, "get_device_properties", describe),
            mock.patch.object(torch.cuda, "current_device", lambda: 0),
            mock.patch.object(torch.cuda, "is_bf16_supported", lambda *_, **__: True),
            private.replaced("interface_bfloat16", staticmethod(lambda *_, **__: True)),
            private.replaced("interface_properties", staticmethod(describe)),
            private.replaced("worker_properties", staticmethod(describe)),
            private.replaced("interface_device", staticmethod(lambda: 0)),
            *(mock.patch.object(kind, "run", skipping(kind.run)) for kind in (triton.JITFunction, Autotuner)),
            private.replaced("no_autocast", lambda: False),
            private.replaced("start_cuda", lambda: None),
            *(private.wrapped(name, lambda *_, **__: True) for name in ("has_triton", "dynamo_has_triton")),
            *(private.wrapped(name, as_with_a_gpu) for name in ("lower_graph", "compile_graph")),
            private.replaced("select_driver", lambda: None),
            private.replaced("load_kernels", lambda autotuner: None),
            private.replaced("run_backward", run_backward),
            private.replaced("keeps_graph", lambda: False),
            # torch would copy a constant to the GPU, to keep its value.
            private.replaced("is_constant", lambda mode, tensor: False),
            private.replaced("constant_limit", -1),
            warnings.catch_warnings(),
            private.wrapped("fold_constants", fold_on_the_host),
            private.python_kernel(aten.scaled_dot_product_attention.default, attend),
            # Inductor would time padded matrix products against plain ones.
            private.get("inductor_config").patch(shape_padding=False),
            private.get("python_dispatcher")(),
            _fake_mode(note),
        )
        for patch in patches:
            stack.enter_context(patch)
        warnings.filterwarnings("ignore", "Accessing the data pointer of FakeTensor")
        yield


def _fake_mode(note: Callable[[str], None]) -> Any:
    mode, truth = private.get("FakeTensorMode")(allow_non_fake_inputs=True), True
    dispatch = mode.dispatch

    def guessing(operator: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        nonlocal truth
        # Guards ask whether any element is bad, or whether all are good.
        if getattr(operator, "overloadpacket", None) in (aten.any, aten.all):
            truth = operator.overloadpacket is aten.all
        try:
            return dispatch(operator, types, args, keywords or {})
        except (private.get("DataDependent"), private.get("DynamicShape")):
            if (guess := _guess(operator, args, truth)) is None:
                raise
        shown = (
            "every element was taken to be selected" if torch.is_tensor(guess) else f"it was taken as {guess}"
        )
        note(f"the function reads a value that only a GPU could compute; {shown}")
        return guess

    # Not a subclass: torch finds its rules for higher-order operators by a mode's exact type.
    mode.dispatch = guessing
    return mode


def _guess(operator: Any, args: Sequence[Any], truth: bool) -> Any:
    name, first = operator.overloadpacket.__name__, args[0]
    if name in ("equal", "allclose"):
        return True
    if name.endswith("local_scalar_dense"):
        return (
            truth
            if first.dtype is torch.bool
            else _ASSUMED_FLOAT
            if first.is_floating_point()
            else _ASSUMED_INTEGER
        )
    if name == "nonzero":
        return first.new_empty((first.numel(), first.dim()), dtype=torch.int64)
    if name == "masked_select":
        return first.new_empty(torch.broadcast_shapes(first.shape, args[1].shape).numel())
    if name == "index" and len(args[1]) == 1:
        return first.new_empty((args[1][0].numel(), *first.shape[args[1][0].dim() :]))
    return None


def _on_the_host() -> Any:
    class OnTheHost(private.get("DispatchMode")):  # type: ignore[misc]
        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
            host = torch.device("cpu")
            args, keywords = private.get("tree_map")(
                lambda each: host if isinstance(each, torch.device) else each, (args, keywords or {})
            )
            return operator(*args, **keywords)

    return OnTheHost()


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """torch's own choice among these asks the driver."""
    tensors, width, allowed = (query, key, value), query.shape[-1], torch.backends.cuda
    if query.is_cuda and query.dim() == 4 and query.dtype is not torch.float64:
        if (
            allowed.flash_sdp_enabled()
            and query.element_size() == 2
            and attn_mask is None
            and width % 8 == 0
            and width <= _FLASH_WIDTH
        ):
            return private.flash_attention(*tensors, dropout_p, is_causal, scale=scale)
        if (
            allowed.mem_efficient_sdp_enabled()
            and width * query.element_size() % _EFFICIENT_ALIGNMENT_BYTES == 0
            and not enable_gqa
        ):
            bias = (
                None
                if attn_mask is None
                else _additive(attn_mask, query).expand(*query.shape[:3], key.shape[2])
            )
            keeps_sums = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
            return private.efficient_attention(*tensors, bias, keeps_sums, dropout_p, is_causal, scale=scale)
    bias = None if attn_mask is None else _additive(attn_mask, query)
    return private.plain_attention(*tensors, bias, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)


def _additive(mask: Any, query: Any) -> Any:
    return torch.where(mask, 0.0, -torch.inf).to(query.dtype) if mask.dtype is torch.bool else mask
