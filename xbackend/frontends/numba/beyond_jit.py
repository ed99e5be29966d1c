"""What a Launch offers and `cuda.jit` does not: clusters, tensor maps and over 48 KiB of shared memory."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from llvmlite import ir

from xbackend.frontends.host_memory import aligned_tensor
from xbackend.frontends.numba.private import PRIVATE
from xbackend.frontends.tensor_maps import MAP_BYTES, encoded_map
from xbackend.model.launch import CLUSTERS, Launch, Tensor, TensorMap

# Without asking, a block gets this much shared memory.
_USUAL_SHARED_BYTES = 48 << 10
_MAP_ARRAY = Tensor("tensor map", "uint8", (MAP_BYTES,))


def with_maps_as_arrays(launch: Launch) -> Launch:
    """Numba cannot take a parameter's address, so a kernel gets each map as an array in global memory."""
    return replace(launch, args=tuple(_MAP_ARRAY if isinstance(a, TensorMap) else a for a in launch.args))


def map_array(spec: TensorMap, tensor: Any) -> Any:
    """The map's bytes as a torch tensor, on the same device as the tensor that it describes."""
    import torch

    array = aligned_tensor(MAP_BYTES, tensor.device)
    return array.copy_(torch.frombuffer(bytearray(encoded_map(spec, tensor)), dtype=torch.uint8))


def compiling_in_clusters(launch: Launch) -> AbstractContextManager[Any]:
    """Compile the cluster's size into the kernel, as `__cluster_dims__` does. Numba's launch takes none."""

    def with_cluster(set_launch_bounds: Any, kernel: Any, bounds: Any) -> None:
        set_launch_bounds(kernel, bounds)
        for axis, size in zip("xyz", launch.cluster_dimensions, strict=True):
            kernel.module.add_named_metadata(
                "nvvm.annotations", [kernel, f"cluster_dim_{axis}", ir.IntType(32)(size)]
            )

    return (
        PRIVATE.wrapped("set_launch_bounds", with_cluster) if CLUSTERS in launch.features else nullcontext()
    )


def allow_shared_bytes(function: Any, dynamic_bytes: int) -> None:
    """Let this loaded function be launched with so much dynamic shared memory."""
    from cuda.bindings import driver

    if function.attrs.shared + dynamic_bytes <= _USUAL_SHARED_BYTES:
        return
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    (status,) = driver.cuKernelSetAttribute(attribute, dynamic_bytes, function.handle, function.device.id)
    if status:
        raise RuntimeError(f"CUDA error: {status.name} on asking for {dynamic_bytes} bytes of shared memory")
