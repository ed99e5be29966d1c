"""The bytes that one call reads and writes, from the layouts of its tensors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy

# They read no more of their table than they write.
_GATHERS = ("embedding", "gather", "index", "index_select", "take", "unsafe_index")
# For each row that an index names, they read one of the table.
_BAGS = ("embedding_bag", "embedding_bag_forward_only")
_PUTS = ("index_put", "index_put_impl", "unsafe_index_put")
_SCATTERS = ("scatter", "scatter_add", "scatter_reduce", "put")
_ROW_WRITES = ("index_add", "index_copy", "index_fill", "index_reduce")
_ACCUMULATING = ("index_add", "index_reduce", "scatter_add", "scatter_reduce")
# They do not read their first argument, which only gives the layout.
_FILLS = (
    *("fill_", "zero_", "copy_", "new_zeros", "new_ones", "new_full"),
    *("normal_", "uniform_", "bernoulli_", "random_", "exponential_"),
)


@dataclass(frozen=True)
class TouchedRegion:
    """The memory that a tensor covers. Equal regions hold the same bytes."""

    storage: int | str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any

    @property
    def elements(self) -> int:
        """The number of distinct elements. A broadcast axis counts once."""
        return math.prod(
            size for size, stride in zip(self.shape, self.strides, strict=True) if stride or not size
        )

    @property
    def bytes(self) -> int:
        return self.elements * int(self.dtype.itemsize)

    @property
    def footprint(self) -> tuple[Any, ...]:
        """A key for the bytes that it covers, which is the same for a tensor and its transpose."""
        axes = sorted(
            (stride, size)
            for size, stride in zip(self.shape, self.strides, strict=True)
            if stride and size > 1
        )
        return self.storage, self.offset, tuple(axes), self.bytes


@dataclass(frozen=True)
class Touch:
    """A read or a write of a region, or of as many of its bytes as an index selects."""

    region: TouchedRegion
    bytes: int

    @classmethod
    def of(cls, region: TouchedRegion, elements: int | None = None) -> "Touch":
        whole = region.bytes
        return cls(region, whole if elements is None else min(whole, elements * region.dtype.itemsize))


@dataclass(frozen=True)
class Traffic:
    reads: tuple[Touch, ...] = ()
    writes: tuple[Touch, ...] = ()

    @classmethod
    def of(cls, read: Iterable[TouchedRegion], written: Iterable[TouchedRegion]) -> "Traffic":
        """The traffic of reading and writing these regions in full, each once."""
        reads, writes = ({each.footprint: Touch.of(each) for each in side} for side in (read, written))
        return cls(tuple(reads.values()), tuple(writes.values()))

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in (*self.reads, *self.writes))


def regions_in(value: Any) -> list[TouchedRegion]:
    if isinstance(value, list | tuple):
        return [region for each in value for region in regions_in(each)]
    return [value] if isinstance(value, TouchedRegion) else []


def is_indexed(name: str) -> bool:
    """Whether this ATen operation may touch only a part of its first argument."""
    return name.strip("_") in (*_GATHERS, *_BAGS, *_PUTS, *_SCATTERS, *_ROW_WRITES)


def traffic_of(
    name: str, arguments: Mapping[str, Any], made: Sequence[TouchedRegion], changed: Sequence[TouchedRegion]
) -> Traffic:
    """The traffic of the ATen operation `name`.

    `arguments` are by name, in order, with regions for tensors.
    """
    stem = name.lstrip("_")
    first, *others = [value for key, value in arguments.items() if key != "out"] or [None]
    rest, written = regions_in(others), [*made, *changed]
    if stem == "copy_" and rest == [first]:
        return Traffic()  # as in `x[:8] += y`
    if stem in _FILLS or stem.endswith("_like"):
        return Traffic.of(rest, written)
    if isinstance(first, TouchedRegion) and written:
        without_first = Traffic.of(rest, written)
        if (count := _elements_read(stem, first, arguments, written[0])) is not None:
            return replace(without_first, reads=(Touch.of(first, count), *without_first.reads))
        if first in changed and (count := _elements_written(stem.rstrip("_"), first, arguments)) is not None:
            part = Touch.of(first, count)
            adds = stem.rstrip("_") in _ACCUMULATING or arguments.get("accumulate") or arguments.get("reduce")
            return Traffic((part, *without_first.reads) if adds else without_first.reads, (part,))
    return Traffic.of([*regions_in(first), *rest], written)


def _elements_read(
    stem: str, table: TouchedRegion, arguments: Mapping[str, Any], result: TouchedRegion
) -> int | None:
    if stem in _BAGS and isinstance(indices := arguments.get("indices"), TouchedRegion):
        return math.prod((*indices.shape, *table.shape[1:]))
    return result.elements if stem in _GATHERS else None


def _elements_written(stem: str, target: TouchedRegion, arguments: Mapping[str, Any]) -> int | None:
    """The most elements that an indexed write can change, or None for any other operation."""
    if stem in _PUTS:
        selected, axes, shapes = set[int](), iter(range(len(target.shape))), []
        for index in arguments["indices"]:
            if not isinstance(index, TouchedRegion):
                next(axes)
            elif str(index.dtype).endswith(("bool", "uint8")):
                return target.elements
            else:
                selected.add(next(axes))
                shapes.append(index.shape)
        kept = (size for axis, size in enumerate(target.shape) if axis not in selected)
        return math.prod((*numpy.broadcast_shapes(*shapes), *kept))
    if not isinstance(index := arguments.get("index"), TouchedRegion):
        return None
    if stem in _ROW_WRITES and target.shape:
        return math.prod((*index.shape, *target.shape)) // max(target.shape[arguments["dim"]], 1)
    return math.prod(index.shape) if stem in _SCATTERS else None
