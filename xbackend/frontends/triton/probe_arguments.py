"""A probe's arguments as Triton and Gluon take them. A tensor map becomes a descriptor."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from triton.experimental.gluon.language import NVMMASharedLayout
from triton.experimental.gluon.nvidia import hopper
from triton.tools.tensor_descriptor import TensorDescriptor

from xbackend.errors import UsageError
from xbackend.frontends.tensor_maps import encoded_map
from xbackend.model.launch import SWIZZLE_BYTES, Launch, Scalar, Tensor, TensorMap


class _AbsentTensor:
    """Stands in for a tensor. Triton specialises on its type and alignment alone."""

    def __init__(self, spec: Tensor) -> None:
        self.dtype = getattr(torch, spec.dtype)
        # torch gives an empty tensor a null pointer.
        self._address = spec.offset_bytes if spec.size else 0

    def data_ptr(self) -> int:
        return self._address


def absent_arguments(launch: Launch) -> list[Any]:
    """Arguments to compile with, which need no memory."""
    tensors = [_AbsentTensor(each) if isinstance(each, Tensor) else None for each in launch.plain_args]
    return kernel_arguments(launch, tensors)


def kernel_arguments(launch: Launch, tensors: Sequence[Any]) -> list[Any]:
    """The arguments of the kernel's call. `tensors` has an entry for each of the launch's."""
    return [_argument(*each, launch.kernel) for each in zip(launch.args, tensors, strict=True)]


def _argument(spec: Tensor | TensorMap | Scalar, base: Any, kernel: Any) -> Any:
    if not isinstance(spec, TensorMap):
        return spec.number if isinstance(spec, Scalar) else base
    if any(side & (side - 1) for side in spec.box):
        raise UsageError(f"Triton needs powers of two for the box of {spec.tensor.name!r}, not {spec.box}")
    described = base, list(spec.tensor.shape), list(spec.tensor.strides), list(spec.box)
    if not kernel.is_gluon():
        return TensorDescriptor(*described)
    layout = NVMMASharedLayout(spec.swizzle_bytes, 8 * spec.tensor.item_bytes, rank=len(spec.box))
    return hopper.TensorDescriptor(*described, layout)


def descriptor_parameters(spec: TensorMap, tensor: Any, layout: Mapping[str, Any]) -> list[Any]:
    """The compiled kernel's parameters for a descriptor. `layout` has the box that the compiler copies by."""
    compiled = TensorMap(spec.tensor, tuple(layout["block_size"]), SWIZZLE_BYTES[layout["swizzle"]])
    return [encoded_map(compiled, tensor), *spec.tensor.shape, *spec.tensor.strides]
