"""A probe's tensor maps as the descriptors of Triton and of Gluon."""

from collections.abc import Mapping
from typing import Any

from triton.experimental.gluon.language import NVMMASharedLayout
from triton.experimental.gluon.nvidia import hopper
from triton.tools.tensor_descriptor import TensorDescriptor

from xbackend.errors import UsageError
from xbackend.frontends.tensor_maps import encoded_map
from xbackend.model.launch import SWIZZLE_BYTES, TensorMap


def descriptor_of(spec: TensorMap, base: Any, kernel: Any) -> Any:
    """The argument that this kernel takes for a map of `base`."""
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
