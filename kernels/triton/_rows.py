"""The parts that softmax, rms_norm and cross_entropy share.

`reduce_row` reads a row's tiles from last to first, and keeps the first in registers. `write_row` goes the
other way, so that it finds the others in L2 if it can.
"""

from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named, Scalar, Tensor, Unsupported

from ..probes._row_tiles import NAIVE_THREADS, block_tile

NOTHING = tl.constexpr(float("-inf"))
_NAIVE_TILE = 1024


@triton.jit
def row_start(columns: tl.tensor) -> Any:
    return tl.program_id(0).to(tl.int64) * columns


@triton.jit
def quick_exp(x: tl.tensor) -> tl.tensor:
    """With `enable_reflect_ftz`, this spends no instructions on results that are too small to be normal."""
    return tl.exp2(x * 1.4426950409)


@triton.jit
def no_exponentials() -> Any:
    # A finite start keeps a masked stretch from giving inf - inf.
    return tl.full((), -3.4028234e38, tl.float32), tl.zeros((), tl.float32)


@triton.jit
def add_exponentials(total: tl.tuple, values: tl.tensor) -> Any:
    """The largest value so far, and the sum of exp(value - largest). One pass finds both."""
    top, powers = total
    new_top = tl.maximum(top, tl.max(values))
    return new_top, powers * quick_exp(top - new_top) + tl.sum(quick_exp(values - new_top))


@triton.jit
def _layout(COLUMNS: tl.constexpr, ALIGNMENT: tl.constexpr) -> Any:
    """The column and the offset at which a row's vectors start, and the elements in them.

    Triton uses 128-bit accesses only if it can tell that both the offset and the mask allow them.
    """
    if ALIGNMENT:
        first = (row_start(COLUMNS) + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
        head = tl.minimum((first - row_start(COLUMNS)).to(tl.int32), COLUMNS)
        return head, first, (COLUMNS - head) // ALIGNMENT * ALIGNMENT
    else:
        return 0, row_start(COLUMNS), COLUMNS


@triton.jit
def _loose_columns(head: tl.tensor, count: tl.tensor, ALIGNMENT: tl.constexpr) -> tl.tensor:
    """The columns before and after the vectors."""
    i = tl.arange(0, 2 * ALIGNMENT)
    return tl.where(i < head, i, i + count)


@triton.jit
def reduce_row(
    x: tl.tensor,
    add: tl.constexpr,
    total: tl.tuple,
    NOTHING: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> Any:
    """The row's total, from `add(total, values)`, and the values that `write_row` needs."""
    head, first, count = _layout(COLUMNS, ALIGNMENT)
    loose = 0.0
    if ALIGNMENT:
        columns = _loose_columns(head, count, ALIGNMENT)
        loose = tl.load(x + row_start(COLUMNS) + columns, columns < COLUMNS, NOTHING).to(tl.float32)
    for tile in range((COLUMNS - 1) // TILE, 0, -1):
        i = tile * TILE + tl.arange(0, TILE)
        values = tl.load(x + first + i, i < count, NOTHING, eviction_policy="evict_last")
        total = add(total, values.to(tl.float32))
    i = tl.arange(0, TILE)
    # What is used for the last time leaves L2 first. That pays only if other tiles wait there.
    policy: tl.constexpr = "evict_first" if COLUMNS > TILE else ""
    held = tl.load(x + first + i, i < count, NOTHING, eviction_policy=policy).to(tl.float32)
    total = add(total, held)
    if ALIGNMENT:
        total = add(total, loose)
    return total, (held, loose)


@triton.jit
def write_row(
    x: tl.tensor,
    y: tl.tensor,
    kept: tl.tuple,
    result: tl.constexpr,
    given: tl.tuple,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    ALIGNMENT: tl.constexpr,
) -> None:
    """Stores `result(values, columns, mask, given)` for each tile."""
    head, first, count = _layout(COLUMNS, ALIGNMENT)
    held, loose = kept
    i = tl.arange(0, TILE)
    modifier: tl.constexpr = ".cs" if COLUMNS > TILE else ""
    tl.store(y + first + i, result(held, head + i, i < count, given), i < count, cache_modifier=modifier)
    if ALIGNMENT:
        columns = _loose_columns(head, count, ALIGNMENT)
        inside = columns < COLUMNS
        tl.store(y + row_start(COLUMNS) + columns, result(loose, columns, inside, given), inside)
    for start in range(TILE, COLUMNS, TILE):
        i = start + tl.arange(0, TILE)
        values = tl.load(x + first + i, i < count, eviction_policy="evict_first").to(tl.float32)
        tl.store(y + first + i, result(values, head + i, i < count, given), i < count, cache_modifier=".cs")


def variants_from(
    naive_kernel: Any, tuned_kernel: Any, arguments: Callable[[Named], tuple[Tensor | Scalar, ...]]
) -> tuple[Callable[[Named, Named], Launch], ...]:
    """An operation's `naive`, `tuned` and `cluster`."""

    def naive(p: Named, t: Named) -> Launch:
        args = (*arguments(t), Scalar(p.columns, "int32"))
        return Launch(naive_kernel, args, t.x.shape[0], NAIVE_THREADS, {"TILE": _NAIVE_TILE})

    def tuned(p: Named, t: Named) -> Launch:
        tile = block_tile(p, t.x)
        size = triton.next_power_of_2(tile.threads * tile.vectors * tile.width)
        constants = {
            "COLUMNS": p.columns,
            "TILE": size,
            "ALIGNMENT": tile.alignment,
            "enable_reflect_ftz": True,
        }
        return Launch(tuned_kernel, arguments(t), t.x.shape[0], tile.threads, constants)

    def cluster(p: Named, t: Named) -> Launch:
        raise Unsupported("Triton has no way to write to the shared memory of another block")

    return naive, tuned, cluster
