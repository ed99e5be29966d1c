"""Guard bands around the tensors that a callable allocates through torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from xbackend.frontends.inductor import private
from xbackend.judge.callables.dispatch import dispatch_mode
from xbackend.judge.guards import Guarded
from xbackend.judge.nested import mapped
from xbackend.judge.tensors import storage_bytes, tensors_in, type_and_shape

# Guarded tensors stay allocated until the check, so guarding stops at these limits.
_MOST_BYTES, _MOST_TENSORS = 4 << 30, 1000
_UNINITIALISED = ("empty", "new_empty")


class _Guarding:
    """Moves each new tensor into guarded memory. One that is meant to be empty is left poisoned."""

    def __init__(self, device: str) -> None:
        self._device, self._bytes = device, 0
        self.memories: list[Guarded] = []
        self.mode = dispatch_mode(self._run)

    def _run(self, operator: Any, types: Any, args: Any, keywords: dict[str, Any]) -> Any:
        if not hasattr(operator, "overloadpacket") or types:
            return operator(*args, **keywords)
        given = [each for each in tensors_in((args, keywords)) if each.layout is torch.strided]
        if operator.namespace not in ("aten", "prims") and any(map(self._can_guard, given)):
            # A user's operator allocates inside, where a mode is off unless it is entered again.
            with self.mode:
                return operator.redispatch(private.backend_keys(self._device), *args, **keywords)
        result = operator(*args, **keywords)
        if self._device == "cuda" and torch.cuda.is_current_stream_capturing():
            return result
        moved = dict.fromkeys(map(private.storage_of, given))
        is_empty = operator.overloadpacket.__name__.startswith(_UNINITIALISED)
        return mapped(lambda each: self._guarded(each, moved, is_empty), result)

    def _can_guard(self, value: Any) -> bool:
        return (
            type(value) is torch.Tensor
            and value.layout is torch.strided
            and value.device.type == self._device
        )

    def _guarded(self, tensor: Any, moved: dict[int, Any], is_empty: bool) -> Any:
        """The tensor, moved into guarded memory.

        `moved` maps each storage to its new one, or None if it stays.
        """
        if not self._can_guard(tensor) or not tensor.numel() or tensor.is_quantized:
            return tensor
        if (key := private.storage_of(tensor)) not in moved:
            has_room = self._bytes < _MOST_BYTES and len(self.memories) < _MOST_TENSORS
            moved[key] = self._copy(tensor, is_empty) if has_room else None
        if moved[key] is None:
            return tensor
        return tensor.new_empty(0).set_(moved[key], tensor.storage_offset(), tensor.shape, tensor.stride())

    def _copy(self, tensor: Any, is_empty: bool) -> Any:
        name, size = f"the {type_and_shape(tensor)} that it allocated", tensor.untyped_storage().nbytes()
        self.memories.append(memory := Guarded.allocate(name, size, tensor.device))
        self._bytes += size
        if not is_empty:
            memory.inner.copy_(storage_bytes(tensor))
        return memory.inner.untyped_storage()


@contextmanager
def guarded_allocations(device: str) -> Iterator[list[Guarded]]:
    """Yields the list of guarded memories, which grows as tensors are made."""
    # Inductor's generated modules allocate past the dispatcher, by a function that each has imported.
    name = f"empty_strided_{device}"
    scopes = [module.__dict__ for module in private.generated_modules()]
    originals = [(scope, scope[name]) for scope in scopes if name in scope]
    for scope, _ in originals:
        scope[name] = lambda shape, stride, dtype: torch.empty_strided(
            shape, stride, dtype=dtype, device=device
        )
    try:
        with (guarding := _Guarding(device)).mode:
            yield guarding.memories
    finally:
        for scope, original in originals:
            scope[name] = original
