"""The inputs of a user's callables on the device: which values they hold, and what a call did to them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch

from xbackend.frontends.inductor import private
from xbackend.judge.callables.variations import Change
from xbackend.judge.guards import sheltered_copy
from xbackend.judge.tensors import Copy, held_by, tensors_in

# New bytes, by the storage that gets them. With none, the inputs hold the given values.
Values = Mapping[int, Any]


def distinct_tensors(value: Any) -> list[Any]:
    return list({id(each): each for each in tensors_in(value) if each.layout is torch.strided}.values())


def view_in(content: Any, tensor: Any) -> Any:
    """A view of the bytes `content` with the layout of `tensor`. A broadcast axis keeps one element."""
    shape = [
        size if stride else min(size, 1) for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    empty = torch.empty(0, dtype=tensor.dtype, device=content.device)
    return empty.set_(content.untyped_storage(), tensor.storage_offset(), shape, tensor.stride())


def _bytes_in(content: Any, tensor: Any) -> Any:
    """Like `view_in`, with a last axis for each element's bytes, so that NaN equals itself."""
    view, size = view_in(content, tensor), tensor.element_size()
    strides = (*(size * stride for stride in view.stride()), 1)
    return content.as_strided((*view.shape, size), strides, size * tensor.storage_offset())


class Inputs:
    def __init__(self, copy: Copy, args: Sequence[Any], callables: Any) -> None:
        """`args` and `callables` are parts of the copy."""
        self.copy, self.args, self.tensors = copy, args, distinct_tensors(args)
        self.storages = set(map(private.storage_of, self.tensors))
        self._loaded: Values = {}
        self._can_move = self.storages.isdisjoint(
            map(private.storage_of, distinct_tensors(held_by(callables)))
        )
        for number, tensor in reversed(list(enumerate(self.tensors, 1))):
            copy.name(tensor, f"input {number}")

    def changed_by(self, change: Change, tensors: Iterable[Any], start: Values | None = None) -> Values:
        """The values that result when `change` is applied to these inputs."""
        start, values = start or {}, {}
        for tensor in tensors:
            key = private.storage_of(tensor)
            before = start.get(key, self.copy.given(key))
            # torch has little arithmetic for packed and 8-bit floats.
            with suppress(NotImplementedError, TypeError):
                old = view_in(before, tensor)
                is_narrow = old.is_floating_point() and old.element_size() == 1
                if old.numel() and (new := change(old.float() if is_narrow else old)) is not None:
                    if key not in values:
                        values[key] = sheltered_copy(before)
                    view_in(values[key], tensor).copy_(new)
        return {**start, **values}

    def load(self, values: Values) -> None:
        self._loaded = values
        self.copy.hold(values)

    @contextmanager
    def loading(self, values: Values) -> Iterator[None]:
        """Load these values for a while, then restore the earlier ones, whatever a call did to the inputs."""
        before = self._loaded
        self.load(values)
        try:
            yield
        finally:
            self.load(before)

    def moved(self) -> Sequence[Any] | None:
        """A copy of the inputs at new addresses, or None if a callable holds its own reference to one."""
        return Copy(self.args, self.copy.device).value if self._can_move else None

    def in_the_copy(self, tensors: Iterable[Any]) -> list[Any]:
        """Those of the tensors that lie in the guarded copy.

        A callable may hold others that could not be copied.
        """
        return [each for each in tensors if self.copy.own([private.storage_of(each)])]

    def within(self, storages: Collection[int]) -> list[Any]:
        return [each for each in self.tensors if private.storage_of(each) in storages]

    def differs(self, tensor: Any) -> bool:
        return not torch.equal(*self._live_and_held(tensor))

    def changed_elements(self, tensor: Any) -> int:
        live, held = self._live_and_held(tensor)
        return int((live != held).any(-1).sum())

    def _live_and_held(self, tensor: Any) -> tuple[Any, Any]:
        """The bytes that the tensor holds now, and those that it should hold."""
        key = private.storage_of(tensor)
        return _bytes_in(self.copy.live(key), tensor), _bytes_in(self.copy.held(key), tensor)

    def is_changed_beyond(self, storage: int, allowed: Collection[Any]) -> bool:
        """Whether the storage has changed anywhere but in the elements of the `allowed` tensors."""
        inside = [each for each in allowed if private.storage_of(each) == storage]
        live, held = self.copy.live(storage), self.copy.held(storage)
        if any(each.is_contiguous() and each.nbytes == len(live) for each in inside):
            return False
        rest = live.clone()
        for tensor in inside:
            _bytes_in(rest, tensor).copy_(_bytes_in(held, tensor))
        return not torch.equal(rest, held)
