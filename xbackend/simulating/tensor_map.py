"""Tensor maps in the hardware's own 128 bytes, as the driver and kernels write them."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from xbackend.errors import Unsupported, UsageError

# The address, flags, four strides and their high bits, five sizes, the element strides, and the box.
_LAYOUT = struct.Struct("<QI4II5I3s5s")
# The driver adds the box's bytes and those after which the swizzle repeats. Maps from kernels lack them.
_DRIVERS_PART = struct.Struct("<4xI4xI52x")
# The first bit of each flag.
_IM2COL, _RANK, _TYPE, _INTERLEAVE, _SWIZZLE, _NAN_FILL, _TF32, _PROMOTION = 0, 4, 7, 11, 13, 15, 16, 17
_SWIZZLE_ATOM = 22
# Element types in the hardware's order, as SASS spells them.
_TYPES = ("U8", "U16", "U32", "S32", "U64", "S64", "F16", "F32", "F32.FTZ", "F64", "BF16")
_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2)
# The hardware's type for each CUtensorMapDataType. The last two are float32 that loads round to tf32.
_DRIVER_TYPES = (0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 7, 8)
_FIRST_FLOAT, _FIRST_TF32 = 6, 11
_SWIZZLE_SPANS = (0, 32, 64, 128)
_MOST_DIMENSIONS = 5
# A multiprocessor's shared memory.
_LARGEST_BOX = 228 * 1024


@dataclass(frozen=True)
class DecodedMap:
    """A tensor and the box that one copy moves. Every tuple starts with the innermost dimension."""

    address: int
    element: str
    element_bytes: int
    dimensions: tuple[int, ...]
    # In bytes. The first is the element's size.
    strides: tuple[int, ...]
    box: tuple[int, ...]
    element_strides: tuple[int, ...]
    # The bytes within which a swizzle permutes, or 0.
    swizzle_span: int
    fills_with_nan: bool
    rounds_to_tf32: bool


def encode_tiled(
    data_type: int,
    rank: int,
    address: int,
    dimensions: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    element_strides: Sequence[int],
    interleave: int = 0,
    swizzle: int = 0,
    l2_promotion: int = 0,
    fill: int = 0,
) -> bytes:
    """What cuTensorMapEncodeTiled writes, for the same parameters and the same enumerations' values.

    Sequences start with the innermost dimension. `strides` is in bytes, and leaves that dimension out.
    Raises UsageError for what the driver refuses.
    """
    if data_type >= len(_DRIVER_TYPES) or swizzle >= len(_SWIZZLE_SPANS) or interleave:
        raise Unsupported("tensor maps with packed types, interleaving or atom swizzles are not simulated")
    dimensions, strides, box, steps = (
        dimensions[:rank],
        strides[: rank - 1],
        box[:rank],
        element_strides[:rank],
    )
    kind = _DRIVER_TYPES[data_type]
    rules = {
        "the rank must be from 1 to 5": 1 <= rank <= _MOST_DIMENSIONS,
        "the sizes need a value for each dimension": len(dimensions)
        == len(strides) + 1
        == len(box)
        == len(steps)
        == rank,
        "the address must be a multiple of 16": address % 16 == 0,
        "each dimension must be from 1 to 2^32": all(1 <= size <= 2**32 for size in dimensions),
        "each stride must be a multiple of 16 bytes below 2^40": all(
            0 <= stride < 2**40 and stride % 16 == 0 for stride in strides
        ),
        "each side of the box must be from 1 to 256": all(1 <= side <= 256 for side in box),
        "a row of the box must be a multiple of 16 bytes": all(x * _BYTES[kind] % 16 == 0 for x in box[:1]),
        "a row of the box must fit in the swizzle's span": not swizzle
        or all(side * _BYTES[kind] <= _SWIZZLE_SPANS[swizzle] for side in box[:1]),
        "each element stride must be from 1 to 8": all(1 <= step <= 8 for step in steps),
        "only float types can be filled with NaN": not fill or kind >= _FIRST_FLOAT,
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise UsageError(f"cannot make this tensor map: {broken[0]}")
    box_bytes = _BYTES[kind] * math.prod(side // step for side, step in zip(box, steps, strict=True))
    if box_bytes > _LARGEST_BOX:
        raise UsageError(
            f"cannot make this tensor map: its box has {box_bytes} bytes, and the most is {_LARGEST_BOX}"
        )
    flags = (rank - 1) << _RANK | kind << _TYPE | swizzle << _SWIZZLE | fill << _NAN_FILL
    flags |= (data_type >= _FIRST_TF32) << _TF32 | l2_promotion << _PROMOTION
    units = [stride // 16 for stride in strides] + [0] * (_MOST_DIMENSIONS - rank)
    return _LAYOUT.pack(
        address,
        flags,
        *(each % 2**32 for each in units),
        sum(each >> 32 << 4 * axis for axis, each in enumerate(units)),
        *[size - 1 for size in dimensions] + [0] * (_MOST_DIMENSIONS - rank),
        sum((step - 1) << 3 * axis for axis, step in enumerate(steps)).to_bytes(3, "little"),
        bytes(side - 1 for side in box),
    ) + _DRIVERS_PART.pack(box_bytes, 8 * _SWIZZLE_SPANS[swizzle] or 16)


@lru_cache(maxsize=1024)
def decode(encoded: bytes) -> DecodedMap:
    address, flags, *words, packed_steps, box = _LAYOUT.unpack_from(encoded)
    rank, kind = (flags >> _RANK & 7) + 1, flags >> _TYPE & 15
    unknown = {
        "im2col": flags >> _IM2COL & 1,
        "interleaving": flags >> _INTERLEAVE & 3,
        "an atom swizzle": flags >> _SWIZZLE_ATOM & 1,
        f"element type {kind}": kind >= len(_TYPES),
        f"rank {rank}": rank > _MOST_DIMENSIONS,
    }
    if found := [name for name, is_used in unknown.items() if is_used]:
        raise Unsupported(f"a tensor map with {found[0]} is not simulated")
    strides = (16 * (words[axis] | (words[4] >> 4 * axis & 15) << 32) for axis in range(rank - 1))
    steps = int.from_bytes(packed_steps, "little")
    return DecodedMap(
        address=address,
        element=_TYPES[kind],
        element_bytes=_BYTES[kind],
        dimensions=tuple(size + 1 for size in words[5 : 5 + rank]),
        strides=(_BYTES[kind], *strides),
        box=tuple(side + 1 for side in box[:rank]),
        # Without interleaving, the hardware ignores the first.
        element_strides=(1, *((steps >> 3 * axis & 7) + 1 for axis in range(1, rank))),
        swizzle_span=_SWIZZLE_SPANS[flags >> _SWIZZLE & 3],
        fills_with_nan=bool(flags >> _NAN_FILL & 1),
        rounds_to_tf32=bool(flags >> _TF32 & 1),
    )
