"""Copies of a user's tensors and modules, with the same layout, alignment and sharing."""

import copy
from collections.abc import Callable
from typing import Any

import torch

from xbackend.backends.inductor import private
from xbackend.errors import UsageError


def _is_array(value: Any) -> bool:
    return hasattr(value, "__cuda_array_interface__") or (
        hasattr(value, "__array_interface__") and value.ndim > 0
    )


def as_tensors(value: Any) -> Any:
    """numpy's, Numba's and CuPy's arrays become torch tensors over the same memory."""

    def convert(leaf: Any) -> Any:
        if torch.is_tensor(leaf) or not _is_array(leaf):
            return leaf
        return torch.as_tensor(leaf, device="cuda" if hasattr(leaf, "__cuda_array_interface__") else None)

    return private.get("tree_map")(convert, value)


def _held_by(module: Any) -> list[Any]:
    loose = (value for part in module.modules() for value in vars(part).values() if torch.is_tensor(value))
    return [*module.parameters(), *module.buffers(), *loose]


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    memo: dict[int, Any] = {}

    def leaf(item: Any) -> Any:
        if torch.is_tensor(item):
            if id(item) not in memo:
                new = convert(item.detach() if item.requires_grad and not item.is_meta else item)
                is_parameter = isinstance(item, torch.nn.Parameter)
                memo[id(item)] = (
                    torch.nn.Parameter(new, item.requires_grad)
                    if is_parameter
                    else new.requires_grad_(item.requires_grad)
                )
            return memo[id(item)]
        if isinstance(module := getattr(item, "__self__", item), torch.nn.Module):
            if (original := private.compiled_from(module)) is not None:
                return torch.compile(leaf(original), **private.compile_options(module))
            for tensor in _held_by(module):
                leaf(tensor)
            return copy.deepcopy(item, memo)
        return item

    return private.get("tree_map")(leaf, value)


def storage_bytes(tensor: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def hollow(value: Any, device: str) -> Any:
    """Without data: on the meta device, or on any under a fake mode."""

    def convert(tensor: Any) -> Any:
        if not tensor.storage_offset():
            return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
        whole = torch.empty(
            tensor.untyped_storage().nbytes() // tensor.element_size(), dtype=tensor.dtype, device=device
        )
        return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).detach()

    return _converted(value, convert)


class Copy:
    """`value` on a device, in memory of its own. Meta tensors get random floats, or zeros."""

    def __init__(self, value: Any, device: str) -> None:
        self._device = device
        self._storages: dict[int, Any] = {}
        self.value = _converted(value, self._convert)
        self._pristine = {private.storage_of(each): (each, each.clone()) for each in self._storages.values()}

    def _convert(self, tensor: Any) -> Any:
        if tensor.layout is not torch.strided:
            return tensor.to(self._device, copy=True)
        if (key := private.storage_of(tensor)) not in self._storages:
            self._storages[key] = (
                self._filled(tensor) if tensor.is_meta else storage_bytes(tensor).to(self._device, copy=True)
            )
        empty = torch.empty(0, dtype=tensor.dtype, device=self._device)
        return empty.set_(
            self._storages[key].untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
        )

    def _filled(self, tensor: Any) -> Any:
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        make = torch.randn if tensor.is_floating_point() else torch.zeros
        return storage_bytes(make(count, device=self._device).to(tensor.dtype))

    def changed(self) -> set[int]:
        """The storages that no longer hold what they were given."""
        return {key for key, (live, pristine) in self._pristine.items() if not torch.equal(live, pristine)}

    def restore(self, storages: set[int]) -> None:
        for key in storages:
            live, pristine = self._pristine[key]
            live.copy_(pristine)


def describe(inputs: tuple[Any, ...]) -> str:
    """As in `float32:4096x4096 0.5`. Inputs without data cannot be compared."""
    words = []
    for leaf in private.get("tree_leaves")(inputs):
        if not torch.is_tensor(leaf):
            words.append(repr(leaf) if isinstance(leaf, int | float) else type(leaf).__name__)
        elif leaf.is_meta:
            raise UsageError("a meta tensor has no values to check results with; pass CPU or GPU tensors")
        else:
            words.append(f"{str(leaf.dtype).removeprefix('torch.')}:{'x'.join(map(str, leaf.shape))}")
    return " ".join(words)
