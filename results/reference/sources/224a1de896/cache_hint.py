from typing import Any

import triton
import triton.language as tl

from xbackend.suite import Launch, Named

from ..probes._elementwise import ITEMS
from ._elementwise import tile_indices, tiled


@triton.jit
def _plain(address: tl.tensor) -> tl.tensor:
    return tl.load(address)


@triton.jit
def _read_only(address: tl.tensor) -> tl.tensor:
    # tl.load has no word for this.
    return tl.inline_asm_elementwise(
        "ld.global.nc.f32 $0, [$1];", "=f,l", [address], tl.float32, is_pure=True, pack=1
    )


@triton.jit
def _skip_l1(address: tl.tensor) -> tl.tensor:
    return tl.load(address, cache_modifier=".cg")


@triton.jit
def look_up(
    indices: tl.tensor,
    table: tl.tensor,
    y: tl.tensor,
    n: tl.tensor,
    BLOCK: tl.constexpr,
    INDEX_EVICTION: tl.constexpr,
    LOAD_ENTRY: tl.constexpr,
) -> None:
    i = tile_indices(BLOCK)
    index = tl.load(indices + i, mask=i < n, other=0, eviction_policy=INDEX_EVICTION)
    tl.store(y + i, LOAD_ENTRY(table + index), mask=i < n)


def _launch(p: Named, t: Named, index_eviction: str, load_entry: Any) -> Launch:
    return tiled(
        look_up, p, (t.indices, t.table), t.y, ITEMS, INDEX_EVICTION=index_eviction, LOAD_ENTRY=load_entry
    )


def default(p: Named, t: Named) -> Launch:
    return _launch(p, t, "", _plain)


def read_only(p: Named, t: Named) -> Launch:
    return _launch(p, t, "", _read_only)


def streaming(p: Named, t: Named) -> Launch:
    # tl.load refuses ".cs", but this policy becomes the same modifier in the SASS.
    return _launch(p, t, "evict_first", _plain)


def skip_l1(p: Named, t: Named) -> Launch:
    return _launch(p, t, "", _skip_l1)
