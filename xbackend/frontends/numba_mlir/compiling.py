"""Compile a kernel of numba-cuda-mlir for any architecture, and leave the user's own object as it is."""

import ast
import importlib.metadata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

from cuda.bindings import nvjitlink

from xbackend.frontends.numba.absent_driver import linking_without_driver
from xbackend.frontends.numba.signatures import declare, declared_signatures
from xbackend.frontends.numba_mlir import FRONTEND
from xbackend.frontends.numba_mlir.private import PRIVATE
from xbackend.model.arch import arch_number
from xbackend.model.code.build import Build
from xbackend.toolchain.steering import stated_variables

_STATED_OPTIONS = ("lineinfo", "debug", "opt_level")
_STATED_IF_SET = ("fastmath", "max_registers", "ptxas_options", "lto")


def copy_of(kernel: Any, overrides: Mapping[str, Any]) -> Any:
    """A dispatcher of the same function that has compiled nothing. One keeps to the GPU that it first saw."""
    return PRIVATE.get("Dispatcher")(kernel.py_func, {**kernel.targetoptions, "chip": None, **overrides})


def overload_for(kernel: Any, args: Sequence[Any]) -> Any:
    """What the launch under way runs with these arguments. It is compiled if need be."""
    cubin, *_ = PRIVATE.of(kernel, "pick_or_compile")(list(args))
    known = (*kernel.overloads.values(), *PRIVATE.of(kernel, "launch_overloads")())
    return next(each for each in known if each.metadata["cubin"] == cubin)


def _with_true_lines(parse: Any, function: Any) -> Any:
    """A function's tree. The compiler counts the lines of one that uses `consteval` from its decorator."""
    tree = parse(function)
    return tree and ast.increment_lineno(tree, function.__code__.co_firstlineno - 1)


@contextmanager
def _compiling_for(arch: str) -> Iterator[list[str]]:
    """Answer for a GPU that is not there, and collect the linker's reports."""
    device = SimpleNamespace(compute_capability=divmod(arch_number(arch), 10))
    runtime = SimpleNamespace(get_or_create_context=lambda number: SimpleNamespace(device=device))
    linker_options, logs = PRIVATE.get("LinkerOptions"), list[str]()

    def with_report(**options: Any) -> Any:
        return linker_options(**options | {"verbose": True, "no_cache": True})

    def link(complete: Any, linker: Any) -> Any:
        linked = complete(linker)
        logs.append(PRIVATE.of(linker, "link_log"))
        return linked

    PRIVATE.check()
    with (
        PRIVATE.replaced("runtime", runtime),
        PRIVATE.replaced("set_carveout", lambda *_: None),
        linking_without_driver(PRIVATE),
        PRIVATE.replaced("LinkerOptions", with_report),
        PRIVATE.wrapped("link", link),
        PRIVATE.wrapped("parse_function", _with_true_lines),
    ):
        yield logs


def compile_kernel(
    kernel: Any, types: Sequence[Any], arch: str, overrides: Mapping[str, Any]
) -> tuple[Any, Build]:
    """A copy of the kernel that is compiled for arguments of these types, and its code."""
    own, values = copy_of(kernel, overrides), (None,) * len(types)
    launch = {"types": tuple(types), "values": values}
    with (
        _compiling_for(arch) as logs,
        mock.patch.dict(vars(PRIVATE.get("compile_types")), launch, clear=True),
    ):
        compiled = overload_for(declare(own, declared_signatures(PRIVATE, kernel)), values)
        log = logs[-1] if len(logs) == 1 else ""
        facts = compiled.metadata
        ptx = facts["ptx"] or PRIVATE.get("lto_ptx")(compiled)
    options = own.targetoptions
    stated = (*_STATED_OPTIONS, *filter(options.get, _STATED_IF_SET))
    return own, Build(
        kernel=facts["func_name"],
        cubin=bytes(facts["cubin"]),
        ptx=ptx.rstrip("\0"),
        flags=(*(f"{name}={options[name]}" for name in stated), *stated_variables(FRONTEND)),
        tools={
            "numba-cuda-mlir": importlib.metadata.version("numba-cuda-mlir"),
            "ptxas": "nvJitLink " + ".".join(map(str, nvjitlink.version())),
        },
        ptxas_log=log,
        ir=facts["mlir_module_optimized"],
    )


def array_parameters(data: Any, shape: Sequence[int], strides: Sequence[int]) -> list[Any]:
    """An array's parameters: its allocation, its data, an offset, its shape, and its strides in elements."""
    return [data, data, 0, *shape, *strides]
