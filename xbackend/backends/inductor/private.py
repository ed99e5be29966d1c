"""Every private name of torch that xbackend uses. Nothing else imports or patches one.

They are tested on the oldest supported torch and on the newest. On any other, a missing name becomes a
message that says so, never a traceback from the middle of a compile.
"""

import functools
import importlib
import math
import os
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

from xbackend.errors import ToolError, unknown_choice

_OLDEST = (2, 11)
_NAMES = {
    "FakeTensorMode": "torch._subclasses.fake_tensor:FakeTensorMode",
    "DataDependent": "torch._subclasses.fake_tensor:DataDependentOutputException",
    "DynamicShape": "torch._subclasses.fake_tensor:DynamicOutputShapeException",
    "DispatchMode": "torch.utils._python_dispatch:TorchDispatchMode",
    "python_dispatcher": "torch._dispatch.python:enable_python_dispatcher",
    "tree_map": "torch.utils._pytree:tree_map",
    "python_operators": "torch.library:_defs",
    "no_autocast": "torch.cuda.amp.common:amp_definitely_not_available",
    "tree_leaves": "torch.utils._pytree:tree_leaves",
    "DispatchKey": "torch._C:DispatchKey",
    "DispatchKeySet": "torch._C:DispatchKeySet",
    "modes": "torch._inductor:list_mode_options",
    "inductor_config": "torch._inductor:config",
    "dynamo_config": "torch._dynamo:config",
    "functorch_config": "torch._functorch:config",
    "fresh_cache": "torch._inductor.utils:fresh_cache",
    "virtual": "torch._inductor.virtualized:V",
    "Autotuner": "torch._inductor.runtime.triton_heuristics:CachingAutotuner",
    "ExternNode": "torch._inductor.scheduler:ExternKernelSchedulerNode",
    "MultiOutput": "torch._inductor.ir:MultiOutput",
    "forget_device": "torch._inductor.runtime.hints:DeviceProperties.create.cache_clear",
    "forget_ptxas": "torch._inductor.runtime.compile_tasks:_set_triton_ptxas_path.cache_clear",
    "graph_break": "torch._dynamo.symbolic_convert:InstructionTranslatorBase.log_graph_break",
    "lower_graph": "torch._inductor.graph:GraphLowering.run",
    "compile_graph": "torch._inductor.graph:GraphLowering.compile_to_module",
    "call_kernel": "torch._inductor.codegen.wrapper:PythonWrapperCodegen.generate_kernel_call",
    "refuse_fusion": "torch._inductor.scheduler:WhyNoFuse.__call__",
    "compile_config": "torch._inductor.runtime.triton_heuristics:CachingAutotuner._precompile_config",
    "load_kernels": "torch._inductor.runtime.triton_heuristics:CachingAutotuner._make_launchers",
    "select_driver": "torch._inductor.runtime.triton_helpers:set_driver_to_gpu",
    "has_triton": "torch._inductor.scheduler:has_triton",
    "dynamo_has_triton": "torch.utils._triton:has_triton",
    "fold_constants": "torch._inductor.fx_passes.joint_graph:UniformValueConstantFolder.run",
    "start_cuda": "torch.cuda:_lazy_init",
    "interface_properties": "torch._dynamo.device_interface:CudaInterface.get_device_properties",
    "worker_properties": "torch._dynamo.device_interface:CudaInterface.Worker.get_device_properties",
    "interface_device": "torch._dynamo.device_interface:CudaInterface.current_device",
    "interface_bfloat16": "torch._dynamo.device_interface:CudaInterface.is_bf16_supported",
    "keeps_graph": "torch._C:_autograd._get_current_graph_task_keep_graph",
    "is_constant": "torch._subclasses.fake_tensor:FakeTensorMode.may_turn_const",
    "constant_limit": "torch.fx.experimental.proxy_tensor:CONSTANT_NUMEL_LIMIT",
    "run_backward": "torch.autograd:_engine_run_backward",
}
_CONFIGS = ("inductor_config", "dynamo_config")
_REFUSAL = re.compile(r"cannot fuse (\S+) with (\S+): (.*)", re.DOTALL)


def unsupported(problem: str) -> ToolError:
    return ToolError(
        f"xbackend cannot follow torch.compile in torch {torch.__version__} ({problem}); "
        f"install torch {'.'.join(map(str, _OLDEST))} or later, or upgrade xbackend"
    )


@functools.cache
def _locate(name: str) -> tuple[Any, str]:
    module, _, path = _NAMES[name].partition(":")
    *owners, attribute = path.split(".")
    try:
        owner = functools.reduce(getattr, owners, importlib.import_module(module))
        if not hasattr(owner, attribute):
            importlib.import_module(f"{module}.{path}")
    except (ImportError, AttributeError) as error:
        raise unsupported(f"it has no {module}.{path}") from error
    return owner, attribute


def get(name: str) -> Any:
    return getattr(*_locate(name))


def check_supported() -> None:
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _OLDEST:
        raise unsupported("it is too old")
    if torch.version.cuda is None:
        raise ToolError(f"torch {torch.__version__} was built without CUDA; install a CUDA build of it")
    for name in _NAMES:
        _locate(name)


def replaced(name: str, stand_in: Any) -> AbstractContextManager[Any]:
    return mock.patch.object(*_locate(name), stand_in)


@contextmanager
def wrapped(name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """`wrapper` gets the original function, and then its arguments."""
    original = get(name)
    current = [functools.partial(wrapper, original)]
    try:
        with replaced(name, lambda *args, **keywords: current[0](*args, **keywords)):
            yield
    finally:
        # A module that was first imported meanwhile may have kept the stand-in under its own name.
        current[0] = original


@contextmanager
def reading_internals() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError, KeyError) as error:
        raise unsupported(f"{type(error).__name__}: {error}") from error


def changed_settings() -> dict[str, dict[str, Any]]:
    """The compiler's options that are not at their defaults."""
    if "torch._dynamo" not in sys.modules:
        return {}
    return {name: get(name)._get_dict(skip_default=True) for name in _CONFIGS}


def with_settings(stack: ExitStack, settings: Mapping[str, Mapping[str, Any]]) -> None:
    for name, values in settings.items():
        stack.enter_context(get(name).patch(dict(values)))


def compile_afresh(stack: ExitStack) -> None:
    """In this process and from no cache, so that every step can be watched."""
    with_settings(
        stack,
        {
            "inductor_config": {
                "compile_threads": 1,
                # Or max-autotune would compile in threads, which share one standard output.
                "precompilation_timeout_seconds": 0,
                "fx_graph_cache": False,
                "autotune_local_cache": False,
            },
            "dynamo_config": {"automatic_dynamic_local_pgo": False, "suppress_errors": False},
            "functorch_config": {"enable_autograd_cache": False},
        },
    )
    stack.enter_context(mock.patch.dict(os.environ))
    stack.enter_context(
        get("fresh_cache")(dir=stack.enter_context(tempfile.TemporaryDirectory(prefix="xbackend-")))
    )
    # Inductor names its own ptxas in the environment just once, and the environment is put back afterwards.
    for forget in (torch.compiler.reset, get("forget_device"), get("forget_ptxas")):
        forget()
        stack.callback(forget)


def compiled_from(function: Any) -> Any:
    """The function or module that torch.compile was given, if it made this one."""
    if isinstance(function, torch.nn.Module):
        return getattr(function, "_orig_mod", None)
    is_wrapper = getattr(function, "_torchdynamo_wrapper_id", None) == id(function)
    return (
        function._torchdynamo_orig_callable
        if is_wrapper and hasattr(function, "get_compiler_config")
        else None
    )


def compile_options(compiled: Any) -> dict[str, Any]:
    """The keywords that torch.compile was called with."""
    with reading_internals():
        if isinstance(compiled, torch.nn.Module):
            context = compiled.dynamo_ctx
        else:
            context = compiled.__closure__[compiled.__code__.co_freevars.index("self")].cell_contents
        backend = context.callback
        while hasattr(backend, "_torchdynamo_orig_backend"):
            backend = backend._torchdynamo_orig_backend
        options = {"dynamic": context._dynamic, "fullgraph": bool(context.fullgraph)}
        if type(backend).__name__ == "_TorchCompileInductorWrapper":
            return options | {"options": backend.config or None}
        return options | {"backend": backend.compiler_fn, **backend.kwargs}


def options_of_mode(mode: str | None) -> dict[str, Any]:
    modes = get("modes")()
    if mode is not None and mode not in modes:
        raise unknown_choice("mode", mode, modes)
    return dict(modes[mode or "default"])


def root_error(error: BaseException) -> BaseException:
    """Dynamo wraps whatever a compiler raises."""
    return root_error(inner) if (inner := getattr(error, "inner_exception", None)) else error


def needs_real_data(error: BaseException) -> bool:
    signs = ("NVIDIA driver", "FakeTensor", "meta tensor", "tensor subclasses")
    return isinstance(error, get("DataDependent") | get("DynamicShape")) or any(
        sign in str(error) for sign in signs
    )


def tensors_in(value: Any) -> list[Any]:
    return [leaf for leaf in get("tree_leaves")(value) if torch.is_tensor(leaf)]


def backend_keys(device: str) -> Any:
    """The dispatch keys that lead straight to an operator's kernel for this device."""
    return get("DispatchKeySet")(getattr(get("DispatchKey"), device.upper()))


def storage_of(tensor: Any) -> int:
    """Equal for tensors that share memory, even where there is none."""
    return int(tensor.untyped_storage()._cdata)


def written_arguments(operator: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
    arguments = operator._schema.arguments
    given = dict(zip((argument.name for argument in arguments), args, strict=False)) | dict(keywords)
    return [given.get(each.name) for each in arguments if each.alias_info and each.alias_info.is_write]


@contextmanager
def python_kernel(operator: Any, kernel: Callable[..., Any]) -> Iterator[None]:
    """Let `kernel` decompose a composite operator while torch traces."""
    keys = (get("DispatchKey").CompositeImplicitAutograd, get("DispatchKey").Autograd)
    with mock.patch.dict(operator.py_kernels, dict.fromkeys(keys, kernel)):
        operator._dispatch_cache.clear()
        try:
            yield
        finally:
            operator._dispatch_cache.clear()


def flash_attention(*args: Any, **keywords: Any) -> Any:
    return torch.ops.aten._scaled_dot_product_flash_attention(*args, **keywords)[0]


def efficient_attention(*args: Any, **keywords: Any) -> Any:
    return torch.ops.aten._scaled_dot_product_efficient_attention(*args, **keywords)[0]


def plain_attention(*args: Any, **keywords: Any) -> Any:
    return torch.ops.aten._scaled_dot_product_attention_math(*args, **keywords)[0]


def sequence_number(node: Any) -> int:
    return int(node._sequence_nr())


def gradient_metadata(node: Any) -> list[Any]:
    """The shape and dtype of each gradient that an autograd node takes."""
    return list(node._input_metadata)


@dataclass(frozen=True)
class Origin:
    """An operation of the traced graph, as it was before any decomposition."""

    identity: str
    name: str
    stack: str


@dataclass(frozen=True)
class Allocation:
    name: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int


@dataclass(frozen=True)
class Scheduled:
    """One node of Inductor's schedule, after fusion."""

    name: str
    members: frozenset[str]
    origins: tuple[Origin, ...]
    reads: frozenset[str]
    writes: tuple[Allocation, ...]
    bytes_moved: int
    extern: str | None
    # How many results a generated kernel computes, and over how many elements it reduces for each.
    extent: tuple[int, int] | None
    # Partial sums that the wrapper finishes with calls of ATen.
    finishing_sums: int


def current_node() -> str:
    return str(get("virtual").graph.scheduler.current_node.get_name())


def schedule_of(graph: Any) -> list[Scheduled]:
    return [_scheduled(graph, node) for node in graph.scheduler.nodes]


def _scheduled(graph: Any, node: Any) -> Scheduled:
    members = [member for member in node.get_nodes() if member.node is not None]
    is_extern = isinstance(node, get("ExternNode")) and not isinstance(node.node, get("MultiOutput"))
    order = {each: index for index, each in enumerate(graph.module.graph.nodes)}
    traced = {each for member in members for each in member.node.origins if each.op == "call_function"}
    real_name = graph.scheduler.mutation_real_name
    return Scheduled(
        name=node.get_name(),
        members=frozenset(member.get_name() for member in members),
        origins=tuple(_origin(each) for each in sorted(traced, key=lambda each: order.get(each, 0))),
        reads=frozenset(real_name.get(read.name, read.name) for read in node.read_writes.reads),
        writes=tuple(
            _allocation(graph, real_name.get(each.get_name(), each.get_name()), each.node)
            for each in node.get_outputs()
            if each.get_name() not in graph.removed_buffers
        ),
        bytes_moved=_bytes_moved(graph, node) if node.is_gpu() else 0,
        extern=_extern_name(node.node) if is_extern else None,
        extent=_extent(graph, node),
        finishing_sums=sum(
            bool(getattr(getattr(each, "_body", None), "has_partial_accumulate", False)) for each in members
        ),
    )


def _bytes_moved(graph: Any, node: Any) -> int:
    """Inductor's own figure counts all of a table that is only indexed, and a broadcast in full."""
    reads = node.get_read_write_buffer_accesses(include_reads=True, include_writes=False)
    touched: Counter[str] = Counter()
    for read in node.read_writes.reads:
        if read.name in reads and hasattr(read, "ranges"):
            used = (
                size
                for name, size in read.ranges.items()
                if read.is_indirect() or name in read.index.free_symbols
            )
            count = math.prod(graph.sizevars.optimization_hint(size, fallback=0) for size in used)
            touched[read.name] += count * graph.get_dtype(read.name).itemsize
        else:
            touched[read.name] += reads.get(read.name, 0)
    return sum(min(size, touched[name]) for name, size in reads.items()) + int(node.get_write_buffer_sizes())


def _extent(graph: Any, node: Any) -> tuple[int, int] | None:
    with suppress(AttributeError, TypeError, ValueError, RuntimeError, AssertionError):
        results, reduced = (graph.sizevars.optimization_hint(size, fallback=0) for size in node.group[1])
        return results, reduced
    return None


def _origin(node: Any) -> Origin:
    operator = node.meta.get("original_aten") or node.target
    name = getattr(getattr(operator, "overloadpacket", operator), "__name__", str(operator))
    if "backward" in name:
        # Its parts were traced one by one, under the number of their forward operation.
        return Origin(f"{node.meta.get('seq_nr')} {name}", name, node.meta.get("stack_trace") or "")
    source = (node.meta.get("from_node") or [node])[-1]
    while getattr(source, "from_node", None):
        source = source.from_node[-1]
    return Origin(f"{source.name} {name}", name, node.meta.get("stack_trace") or "")


def _allocation(graph: Any, name: str, buffer: Any) -> Allocation:
    """One with no size stands for several results, or for a change to another buffer."""
    with suppress(NotImplementedError):
        if buffer.has_tensor_output():
            shape = tuple(graph.sizevars.optimization_hint(size, fallback=0) for size in buffer.get_size())
            dtype = buffer.get_dtype()
            return Allocation(
                name, str(dtype).removeprefix("torch."), shape, torch.Size(shape).numel() * dtype.itemsize
            )
    return Allocation(name, "", (), 0)


def _extern_name(kernel: Any) -> str:
    operator = kernel.op_overload
    name = str(
        getattr(operator, "overloadpacket", None) or kernel.python_kernel_name or type(kernel).__name__
    )
    return name.replace("extern_kernels.", "aten.").removeprefix("torch.ops.")


def refusal_of(why: Any) -> tuple[frozenset[str], frozenset[str], str] | None:
    """The members of two nodes, and why Inductor did not fuse them."""
    found = _REFUSAL.fullmatch(str(why))
    return found and (frozenset(found[1].split("_")), frozenset(found[2].split("_")), found[3])


def break_of(reason: str = "", exc: Any = None, **_: Any) -> tuple[str, list[tuple[str, int | None]]]:
    """What Dynamo could not trace, and the stack there."""
    stack = getattr(exc, "real_stack", None) or torch._guards.TracingContext.extract_stack()
    kind = str(getattr(exc, "gb_type", None) or reason).strip().partition("\n")[0]
    # This kind says nothing without its explanation.
    explained = re.search(r"Explanation: (.*)", str(exc)) if "delayed" in kind else None
    return explained[1] if explained else kind, [(frame.filename, frame.lineno) for frame in stack]


def autotuners_of(module: Any) -> dict[str, Any]:
    return {name: each for name, each in vars(module).items() if isinstance(each, get("Autotuner"))}


def chosen_config(autotuner: Any) -> Any:
    return autotuner.launchers[0].config if len(autotuner.launchers) == 1 else None


def config_values(config: Any) -> dict[str, Any]:
    return {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}


def source_file_of(autotuner: Any) -> str:
    # A template, such as a matrix product's, is given no file name.
    return str(autotuner.filename or autotuner.fn.fn.__code__.co_filename)


def tell_registers(result: Any, registers: int | None) -> None:
    """Inductor adds a candidate if a reduction takes many registers. The driver would say how many."""
    result.kernel.n_regs = registers


def traced_graph_of(graph: Any) -> Any:
    return graph.orig_gm


def boundary_of(graph: Any) -> tuple[list[str], list[str | None]]:
    """The names of the buffers that a graph's call takes and returns."""
    real_name = graph.scheduler.mutation_real_name
    outputs = [each.maybe_get_name() for each in graph.graph_outputs]
    return list(graph.graph_input_names), [real_name.get(name, name) for name in outputs]
