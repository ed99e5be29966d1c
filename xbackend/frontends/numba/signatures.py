"""A kernel's signatures and its arguments' types, where Numba and numba-cuda-mlir have them alike.

Each has its own copy of the module `types`, and its own table of private names.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy

from xbackend.errors import UsageError
from xbackend.frontends.private_names import PrivateNames
from xbackend.model.launch import Tensor


def declared_signatures(private: PrivateNames, kernel: Any) -> tuple[Any, ...]:
    """The explicit signatures of a kernel, to which it converts its arguments."""
    is_open = private.of(kernel, "can_compile") or kernel.targetoptions.get("device")
    return () if is_open else tuple(kernel.overloads)


def declare(kernel: Any, signatures: Sequence[Any]) -> Any:
    for signature in signatures:
        kernel.compile(signature)
    if signatures:
        kernel.disable_compile()
    return kernel


def probe_signature(types: Any, args: Iterable[Any]) -> tuple[Any, ...]:
    """The types of a probe's tensors and scalars."""
    return tuple(
        types.Array(getattr(types, each.dtype), len(each.shape), "C")
        if isinstance(each, Tensor)
        else getattr(types, each.dtype)
        for each in args
    )


def type_of(private: PrivateNames, types: Any, typeof: Callable[[Any], Any], value: Any) -> Any:
    """The type of a user's argument. A torch tensor may be on any device, and `typeof` takes all else."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        dtype, layout = _tensor_kind(value)
        return types.Array(private.get("from_dtype")(dtype), value.dim(), layout)
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return types.BaseTuple.from_types([type_of(private, types, typeof, each) for each in value])
    return typeof(value)


def _tensor_kind(value: Any) -> tuple[Any, str]:
    """A torch tensor's NumPy type, and Numba's letter for its layout."""
    name = str(value.dtype).removeprefix("torch.")
    dtype = ml_dtypes.bfloat16 if name == "bfloat16" else getattr(numpy, name, None)
    if dtype is None:
        raise UsageError(
            f"Numba has no {name} arrays; pass a view as an integer type and convert in the kernel"
        )
    backwards = value.permute(tuple(reversed(range(value.dim()))))
    layout = "C" if value.is_contiguous() else "F" if backwards.is_contiguous() else "A"
    return numpy.dtype(dtype), layout
