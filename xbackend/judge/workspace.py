"""The memory behind Tensor specs, with poison and guard bands."""

from collections.abc import Iterable
from typing import Any

import torch

from xbackend.errors import UsageError
from xbackend.model.launch import Tensor

# NaN in every float type, and -1 in every signed integer.
_POISON = 0xFF
# A multiple of the allocator's alignment, so that a guarded buffer stays as well aligned.
_GUARD_BYTES = 512
_CHECKSUM_BYTES = 1 << 27


class Workspace:
    def __init__(self, inputs: Iterable[Tensor], written: Iterable[Tensor], device: str) -> None:
        self._device = device
        self._inputs = {spec.name: spec for spec in inputs}
        self._written: dict[str, Tensor] = {}
        # Inputs get no guard, so that compute-sanitizer sees a read just past their end.
        self._buffers = {name: self._allocate(spec.end_bytes) for name, spec in self._inputs.items()}
        for spec in written:
            self._add_written(spec)

    def _allocate(self, size: int) -> Any:
        return torch.full((size,), _POISON, dtype=torch.uint8, device=self._device)

    def _add_written(self, spec: Tensor) -> None:
        self._written[spec.name] = spec
        self._buffers[spec.name] = self._allocate(spec.end_bytes + 2 * _GUARD_BYTES)

    def tensor(self, spec: Tensor) -> Any:
        """A name that is new becomes scratch space."""
        if spec.name not in self._buffers:
            self._add_written(spec)
        dtype = getattr(torch, spec.dtype)
        if not spec.size:
            return torch.empty(spec.shape, dtype=dtype, device=self._device)
        owner = self._inputs.get(spec.name) or self._written[spec.name]
        if spec.end_bytes > owner.end_bytes:
            raise UsageError(f"two tensors of different sizes are called {spec.name!r}; rename one")
        base = 0 if spec.name in self._inputs else _GUARD_BYTES
        return (
            self._buffers[spec.name][base + spec.offset_bytes : base + spec.end_bytes]
            .view(dtype)
            .view(spec.shape)
        )

    def poison(self) -> None:
        for name in self._written:
            self._buffers[name].fill_(_POISON)

    def overrun(self) -> str | None:
        """The tensor next to which something was written since `poison`, if any."""
        for name, spec in self._written.items():
            buffer = self._buffers[name]
            bands = (buffer[: _GUARD_BYTES + spec.offset_bytes], buffer[_GUARD_BYTES + spec.end_bytes :])
            if any(bool((band != _POISON).any()) for band in bands):
                return name
        return None

    def input_checksums(self) -> dict[str, int]:
        return {name: _checksum(self._buffers[name]) for name in self._inputs}


def _checksum(buffer: Any) -> int:
    whole = len(buffer) // 8 * 8
    total = int(buffer[whole:].sum())
    for start in range(0, whole, _CHECKSUM_BYTES):
        words = buffer[start : min(start + _CHECKSUM_BYTES, whole)].view(torch.int64)
        # Odd weights make it depend on every bit and on the order.
        total += int((words * torch.arange(1, 2 * len(words), 2, device=words.device)).sum())
    return total
