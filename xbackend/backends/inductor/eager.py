"""The operations that eager mode runs, and the bytes that they move."""

import math
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from xbackend.backends.inductor import private
from xbackend.model.fusion import Operation
from xbackend.toolchain.user_code import users_line

# They launch no kernel: allocations, and the copy of one number to the host.
_FREE = (
    "empty",
    "new_empty",
    "resize_",
    "set_",
    "unsafe_view",
    "lift_fresh",
    "local_scalar_dense",
    "record_stream",
)
# They read no more of their first argument than they write.
_GATHERS = ("embedding", "gather", "index", "index_select", "take")
# They take only a layout from it.
_FILLS = ("fill_", "zero_", "copy_", "normal_", "uniform_", "bernoulli_", "new_zeros", "new_ones", "new_full")


def bytes_of(tensor: Any) -> int:
    """A broadcast axis is read once."""
    if tensor.layout is not torch.strided:
        return 0
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride or not size)
    return int(math.prod(sizes) * tensor.element_size())


class OperationLog(private.get("DispatchMode")):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, is_paused: Callable[[], bool] = lambda: False) -> None:
        super().__init__()
        self._is_paused = is_paused
        self._made: set[int] = set()
        self._inputs_read: dict[int, int] = {}
        self._inputs_written: dict[int, int] = {}
        self.operations: list[Operation] = []
        self.bytes_moved = 0

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile would step aside for this mode."""
        return True

    @contextmanager
    def paused(self) -> Iterator[None]:
        previous, self._is_paused = self._is_paused, lambda: True
        try:
            yield
        finally:
            self._is_paused = previous

    def minimum_bytes(self, results: Iterable[Any]) -> int:
        """What was read of the tensors that were there before, what changed in them, and the new results."""
        written = {key: bytes_of(each) for each in results if (key := private.storage_of(each)) in self._made}
        return sum(sum(part.values()) for part in (self._inputs_read, self._inputs_written, written))

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), keywords: Any = None) -> Any:
        result = operator(*args, **keywords or {})
        if hasattr(operator, "overloadpacket") and not (operator.is_view or self._is_paused()):
            self._note(operator, args, keywords or {}, result)
        return result

    def _note(self, operator: Any, args: Any, keywords: Any, result: Any) -> None:
        name = operator.overloadpacket.__name__
        stem = name.lstrip("_")
        read = _on_the_gpu(
            (args[1:] if stem in _FILLS or stem.endswith("_like") else args, {**keywords, "out": None})
        )
        changed = _on_the_gpu(private.written_arguments(operator, args, keywords))
        given = {private.storage_of(each) for each in _on_the_gpu((args, keywords))}
        made = [each for each in _on_the_gpu(result) if private.storage_of(each) not in given]
        self._made.update(map(private.storage_of, made))
        written = sum(map(bytes_of, (*made, *changed)))
        if not written or stem.startswith(_FREE) or torch.Tag.inplace_view in operator.tags:
            return
        sizes = list(map(bytes_of, read))
        if stem in _GATHERS:
            sizes[0] = min(sizes[0], written)
        for record, tensors, amounts in (
            (self._inputs_read, read, sizes),
            (self._inputs_written, changed, map(bytes_of, changed)),
        ):
            for tensor, amount in zip(tensors, amounts, strict=True):
                if (key := private.storage_of(tensor)) not in self._made:
                    # Several slices of one input add up, to its size at most.
                    record[key] = min(record.get(key, 0) + amount, tensor.untyped_storage().nbytes())
        self.bytes_moved += sum(sizes) + written
        self.operations.append(Operation(name, *users_line(_stack())))


def _on_the_gpu(value: Any) -> list[Any]:
    return list(
        {
            id(each): each
            for each in private.tensors_in(value)
            if each.is_cuda and each.layout is torch.strided
        }.values()
    )


def _stack() -> list[tuple[str, int | None]]:
    """Up to the xbackend frame that called the user's function; whoever called xbackend is not to blame."""
    frames = []
    for frame, line in traceback.walk_stack(sys._getframe(3)):
        if frame.f_globals.get("__name__", "").startswith(("xbackend.runner", "xbackend.judge")):
            break
        frames.append((frame.f_code.co_filename, line))
    return frames[::-1]  # type: ignore[return-value]
