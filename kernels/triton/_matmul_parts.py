"""Where a program's tile of the product lies, and how it is stored."""

from typing import Any

import triton
import triton.language as tl

# Tiles are taken in bands of this many rows, so that those in flight share their inputs in L2.
BAND = tl.constexpr(16)


@triton.jit
def corner(
    tile: tl.tensor, M: tl.constexpr, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> Any:
    across: tl.constexpr = N // COLUMNS
    down, right = tl.swizzle2d(tile // across, tile % across, M // ROWS, across, BAND)
    return down * ROWS, right * COLUMNS


@triton.jit
def store_tile(c: tl.tensor, top: tl.tensor, left: tl.tensor, results: tl.tensor, N: tl.constexpr) -> None:
    rows, columns = top + tl.arange(0, results.shape[0]), left + tl.arange(0, results.shape[1])
    tl.store(c + rows[:, None] * N + columns[None, :], results)
