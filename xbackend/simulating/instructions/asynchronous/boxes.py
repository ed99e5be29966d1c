"""Copies of a tensor's boxes between global and shared memory, as a tensor map describes them."""

import functools
import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xbackend.isa.instruction import Space
from xbackend.isa.sass.typed import Register
from xbackend.model.code.simulation import FaultKind
from xbackend.simulating.arrays import LANE, Integers, Lanes, Values
from xbackend.simulating.instructions.asynchronous.bulk import COPY_COST, register_in, without_policy, word
from xbackend.simulating.instructions.asynchronous.transfers import (
    REDUCTIONS,
    Pieces,
    Signal,
    Transfer,
    issuing_rows,
    reduction,
    values_matter,
)
from xbackend.simulating.instructions.atomics import Update
from xbackend.simulating.instructions.table import Decoded, Step, UnknownForm, means, of_type, refusal
from xbackend.simulating.instructions.values import S32, S64
from xbackend.simulating.machine.journal import Event
from xbackend.simulating.machine.state import Warps
from xbackend.simulating.memory import access, host, races
from xbackend.simulating.memory.agents import pieces
from xbackend.simulating.numbers.formats import FORMATS, encode, rounding_rule
from xbackend.simulating.tensor_map import DecodedMap, decode

_CHUNK_BYTES, _TILE_ALIGNMENT = 16, 128
# Only a map's first half says anything.
_MAP_WORDS = 16
_NAN, _TF32_SHIFT = 0x7FF77FF7, 13


class _Box(NamedTuple):
    """Each piece's coordinates from the corner, and its offsets in global and in shared memory."""

    coordinates: Integers
    offsets: Integers
    places: Integers
    exists: Lanes


def _counts(tensor: DecodedMap) -> list[int]:
    return [-(-side // step) for side, step in zip(tensor.box, tensor.element_strides, strict=True)]


@functools.lru_cache(maxsize=64)
def _box(tensor: DecodedMap, size: int) -> _Box:
    first, *outer = _counts(tensor)
    row_bytes = first * tensor.element_bytes
    shape = (*outer[::-1], row_bytes // size)
    piece = pieces(math.prod(shape))
    indices = np.array(np.unravel_index(piece % math.prod(shape), shape)[::-1])
    coordinates = indices * np.array(tensor.element_strides)[:, None]
    coordinates[0] *= size // tensor.element_bytes
    places = piece // shape[-1] * max(row_bytes, tensor.swizzle_span) + indices[0] * size
    return _Box(coordinates, np.array(tensor.strides) @ coordinates, places, piece < math.prod(shape))


def _sides(
    tensor: DecodedMap, bases: Integers, corners: Integers, tiles: Integers, size: int
) -> tuple[Pieces, Pieces]:
    """The pieces that lie inside the tensor, and all pieces in shared memory."""
    box = _box(tensor, size)
    inside = box.exists
    for corner, offsets, limit in zip(corners, box.coordinates, tensor.dimensions, strict=True):
        inside = inside & ((corner + offsets).view(np.uint64) < limit)
    starts = bases + sum(corner * stride for corner, stride in zip(corners, tensor.strides, strict=True))
    places = tiles + box.places
    if tensor.swizzle_span:
        places ^= places >> 3 & tensor.swizzle_span - _CHUNK_BYTES
    return Pieces(Space.GLOBAL, starts + box.offsets, inside, size), Pieces(
        Space.SHARED, places, box.exists, size
    )


def _with_whole_chunks(tensor: DecodedMap) -> DecodedMap:
    """A store goes past the end of a row, up to a multiple of 16 bytes."""
    first, *outer = tensor.dimensions
    return replace(tensor, dimensions=(first + -first % (_CHUNK_BYTES // tensor.element_bytes), *outer))


def _as_loaded(tensor: DecodedMap, words: Values, inside: Lanes) -> Values:
    if tensor.rounds_to_tf32:
        words = encode(rounding_rule(FORMATS["TF32"]), words.view(np.float32)) << _TF32_SHIFT
    if tensor.fills_with_nan:
        words[:, ~inside.reshape(words.shape[1:])] = _NAN
    return words


class _BoxCopier:
    def __init__(self, op: Decoded) -> None:
        first, second, *mask = without_policy(op.operands)
        start, self._loads = register_in(first), op.opcode == "UTMALDG"
        rank = int(op.choice("1D", "2D", "3D", "4D", "5D")[0])
        if len(mask) != op.has("MULTICAST"):
            raise UnknownForm
        self._maps, self._tiles, self._barriers = (
            word(register_in(second), S64),
            word(start),
            word(start.after(1)),
        )
        self._corners = [word(start.after(1 + self._loads + axis), S32) for axis in range(rank)]
        self._blocks = word(of_type(mask[0], Register)) if mask else None
        self._reduction = op.choice(*REDUCTIONS) if op.opcode == "UTMAREDG" else None

    def __call__(self, warps: Warps) -> None:
        addresses = self._maps(warps)
        issues = warps.lanes.any(axis=1, keepdims=True)
        located = access.locate(
            warps,
            Space.GLOBAL,
            addresses + 4 * LANE,
            4,
            races.READ,
            issues & (LANE < _MAP_WORDS),
            counted=False,
        )
        maps = host.load(located.pointers, 4)[0, :, :_MAP_WORDS].copy().view(S64)
        # Maps that differ only in their addresses are served together.
        alike = defaultdict(list)
        for row in issuing_rows(warps).tolist():
            alike[maps[row, 1:].tobytes()].append(row)
        for shape, rows in alike.items():
            self._copy(warps, np.array(rows), decode(bytes(8) + shape), maps[rows, :1])

    def _copy(self, warps: Warps, rows: Integers, tensor: DecodedMap, bases: Integers) -> None:
        signal = None
        if self._loads:
            count = math.prod(_counts(tensor)) * tensor.element_bytes
            blocks = self._blocks(warps)[rows] >> 16 if self._blocks else None
            signal = Signal(self._barriers(warps)[rows], np.array(count), blocks)
        transfer, tiles = Transfer(warps, rows, signal), self._tiles(warps)[rows]
        corners = np.array([each(warps)[rows] for each in self._corners])
        is_legal = self._is_legal(transfer, tensor, corners, tiles)
        if is_legal and warps.machine.journal is not None:
            whole_rows, _ = _sides(tensor, bases, corners, tiles, _counts(tensor)[0] * tensor.element_bytes)
            transfer.note(
                whole_rows, Event.READ if self._loads else Event.ATOMIC if self._reduction else Event.WRITE
            )
        if is_legal and values_matter(warps, Space.SHARED if self._loads else Space.GLOBAL):
            # Pieces are as large as they can be without crossing the tensor's edge.
            size = math.gcd(_CHUNK_BYTES, tensor.dimensions[0] * tensor.element_bytes)
            if self._reduction:
                size = tensor.element_bytes
            reached = tensor if self._loads else _with_whole_chunks(tensor)
            in_tensor, in_tile = _sides(reached, bases, corners, tiles, size)
            if self._loads:
                transfer.write(in_tile, _as_loaded(tensor, transfer.read(in_tensor), in_tensor.wanted))
            else:
                words = transfer.read(in_tile._replace(wanted=in_tensor.wanted))
                transfer.write(in_tensor, words, self._update(warps, tensor))
        transfer.finish()

    def _update(self, warps: Warps, tensor: DecodedMap) -> Update | None:
        try:
            return reduction(self._reduction, tensor.element) if self._reduction else None
        except UnknownForm:
            raise refusal(
                warps.machine.program, warps.place, f"this reduction of {tensor.element} elements"
            ) from None

    def _is_legal(self, transfer: Transfer, tensor: DecodedMap, corners: Integers, tiles: Integers) -> bool:
        """Note the faults at which the GPU stops."""
        rank, task = len(tensor.dimensions), transfer.task
        if rank != len(corners):
            message = (
                f"a copy in {len(corners)} dimensions by a tensor map of {rank}, or by bytes that are no map"
            )
            task.fault(FaultKind.OUT_OF_BOUNDS, np.ones(len(tiles), np.bool_), lambda _: message)
            return False
        starts = corners[0] * tensor.element_bytes
        crooked, unaligned = starts % _CHUNK_BYTES != 0, tiles % _TILE_ALIGNMENT != 0
        task.fault(
            FaultKind.MISALIGNED,
            crooked,
            lambda at: f"a box that starts at byte {starts.flat[at]} of a row; it must be a multiple of 16",
        )
        task.fault(
            FaultKind.MISALIGNED,
            unaligned,
            lambda at: (
                f"a box at {tiles.flat[at] % _TILE_ALIGNMENT} bytes past a multiple of 128 in shared memory"
            ),
        )
        before = (corners.min(axis=0) < 0) & (not self._loads)
        task.fault(FaultKind.OUT_OF_BOUNDS, before, lambda _: "a store of a box with a negative coordinate")
        return not crooked.any()


@means("UTMALDG UTMASTG UTMAREDG", f"[1-5]D MULTICAST {' '.join(REDUCTIONS)}")
def _copy_box(op: Decoded) -> Step:
    return Step(_BoxCopier(op), cost=2 * COPY_COST)
