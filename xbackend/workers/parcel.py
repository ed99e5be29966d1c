"""A user's callables and tensors, packed for a worker together with the torch settings in force."""

import linecache
import marshal
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import torch

from xbackend.frontends.base import import_compiler, kernel_compiler
from xbackend.frontends.inductor import private
from xbackend.model.frontend import frontend_of_kernel, frontends
from xbackend.toolchain.user_code import is_users


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if value is torch.ops:
            return getattr, (torch, "ops")
        if isinstance(value, CodeType):
            _check_operators(set(value.co_names))
            # cloudpickle may drop the file's name, which Triton and every source line depend on.
            return marshal.loads, (marshal.dumps(value),)
        if (frontend := frontend_of_kernel(value)) and (
            reduced := kernel_compiler(frontend.name).reduce(value)
        ):
            return reduced
        if (
            isinstance(value, FunctionType | torch.nn.Module)
            and (original := private.compiled_from(value)) is not None
        ):
            return partial(torch.compile, **private.compile_options(value)), (original,)
        return super().reducer_override(value)


def _check_operators(names: set[str]) -> None:
    """Refuse code that calls an operator registered from Python, which a worker would not have."""
    for operator in private.get("python_operators") if "ops" in names else ():
        namespace, _, name = operator.partition("::")
        if namespace not in ("aten", "prims") and names >= {namespace, name.partition(".")[0]}:
            raise pickle.PicklingError(f"the operator {operator} was registered from Python")


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    """Pickle the user's modules by value. Importing them would rerun them, and lose later changes."""
    already = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and module.__name__ == name not in already
        and str(file := vars(module).get("__file__")).endswith(".py")
        and is_users(str(file))
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _settings() -> dict[str, Any]:
    return {
        # A notebook's cells have no files, and Triton compiles from source.
        "cells": {
            name: entry for name, entry in linecache.cache.items() if len(entry) == 4 and entry[1] is None
        },
        # A build may have loaded a library and then moved it, as xbackend's own do.
        "libraries": sorted(filter(os.path.exists, torch.ops.loaded_libraries)),
        "frontends": [
            name
            for name, each in frontends().items()
            if any(module in sys.modules for module in each.patched_modules)
        ],
        "compilers": [name for name, each in frontends().items() if each.launches_through in sys.modules],
        "grad": torch.is_grad_enabled(),
        "autocast": torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None,
        "dtype": torch.get_default_dtype(),
        "matmul_tf32": torch.backends.cuda.matmul.fp32_precision == "tf32",
        "cudnn_tf32": torch.backends.cudnn.conv.fp32_precision == "tf32",
        "cudnn_benchmark": torch.backends.cudnn.benchmark,
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "compiler": private.changed_settings(),
    }


def pack(value: Any, path: Path) -> None:
    with path.open("wb") as file, _users_modules_by_value():
        cloudpickle.dump(_settings(), file)
    with _users_modules_by_value():
        # torch's own format keeps tensors that share memory together.
        torch.save(
            value,
            path.with_suffix(".pt"),
            SimpleNamespace(__name__="", Pickler=_Pickler),
            pickle.HIGHEST_PROTOCOL,
        )


def unpack(path: Path, stack: ExitStack) -> Any:
    """Load the parcel and apply its torch settings. For workers only: most settings outlast `stack`."""
    settings = pickle.loads(path.read_bytes())
    linecache.cache.update(settings["cells"])
    for library in settings["libraries"]:
        torch.ops.load_library(library)
    for name in settings["compilers"]:
        import_compiler(name)
    for name in settings["frontends"]:
        kernel_compiler(name)
    torch.set_grad_enabled(settings["grad"])
    torch.set_autocast_enabled("cuda", settings["autocast"] is not None)
    torch.set_autocast_dtype("cuda", settings["autocast"] or torch.float16)
    torch.set_default_dtype(settings["dtype"])
    torch.set_float32_matmul_precision("high" if settings["matmul_tf32"] else "highest")
    torch.backends.cudnn.allow_tf32 = settings["cudnn_tf32"]
    torch.backends.cudnn.benchmark = settings["cudnn_benchmark"]
    if settings["deterministic"]:
        torch.use_deterministic_algorithms(True)
    private.with_settings(stack, settings["compiler"])
    return torch.load(path.with_suffix(".pt"), weights_only=False)
