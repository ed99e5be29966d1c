"""The memory behind a probe's Tensor specs."""

from collections.abc import Iterable
from typing import Any

import torch

from xbackend.errors import UsageError
from xbackend.frontends.host_memory import untouched_bytes
from xbackend.judge.guards import GUARD_BYTES, POISON, Guarded, check_guards, checksum, input_guard_bytes
from xbackend.model.launch import Launch, Scalar, Tensor


class Workspace:
    def __init__(self, inputs: Iterable[Tensor], written: Iterable[Tensor], device: str) -> None:
        self.device = device
        self._memory: dict[str, Guarded] = {}
        for spec in inputs:
            self._add(spec, input_guard_bytes())
        self._inputs = tuple(self._memory)
        for spec in written:
            self._add(spec, GUARD_BYTES)

    def _add(self, spec: Tensor, guard: int) -> None:
        self._memory[spec.name] = Guarded.allocate(
            spec.name, spec.end_bytes, self.device, guard, spec.offset_bytes
        )

    def tensor(self, spec: Tensor) -> Any:
        """The torch tensor for a spec. An unknown name is allocated as scratch space."""
        if spec.name not in self._memory:
            self._add(spec, GUARD_BYTES)
        dtype = getattr(torch, spec.dtype)
        if not spec.size:
            return torch.empty(spec.shape, dtype=dtype, device=self.device)
        memory = self._memory[spec.name].inner
        if spec.end_bytes > len(memory):
            raise UsageError(f"two tensors of different sizes are called {spec.name!r}; rename one")
        return memory[spec.offset_bytes : spec.end_bytes].view(dtype).view(spec.shape)

    def arguments(self, launch: Launch) -> list[Any]:
        """A number or a torch tensor for each argument. A tensor map gives the tensor that it describes."""
        return [each.value if isinstance(each, Scalar) else self.tensor(each) for each in launch.plain_args]

    def buffers(self) -> dict[str, Any]:
        """The bytes that a kernel may touch, by name."""
        return {name: memory.between_bands for name, memory in self._memory.items()}

    def poison(self) -> None:
        """Fill every tensor but the inputs with poison."""
        for name, memory in self._memory.items():
            if name not in self._inputs:
                memory.inner.fill_(POISON)

    def check_guards(self) -> None:
        check_guards(list(self._memory.values()))

    def input_checksums(self) -> dict[str, bytes]:
        return {name: checksum([self._memory[name].inner]) for name in self._inputs}


class BlankWorkspace(Workspace):
    """CPU tensors of zeros without guard bands, of which only the pages that are written take memory."""

    def __init__(self, inputs: Iterable[Tensor], written: Iterable[Tensor]) -> None:
        self._written = tuple(written)
        super().__init__(inputs, self._written, "cpu")

    def _add(self, spec: Tensor, guard: int) -> None:
        whole = untouched_bytes(spec.end_bytes)
        self._memory[spec.name] = Guarded(spec.name, whole, (whole[:0], whole[:0]), whole)

    def forget_results(self) -> None:
        """Make every tensor but the inputs anew."""
        self._memory = {name: self._memory[name] for name in self._inputs}
        for spec in self._written:
            self._add(spec, 0)
