"""How the tuned kernels share out a row. They read it in vectors of 16 bytes."""

from dataclasses import dataclass

from xbackend.suite import Named, Tensor, Unsupported, block_size, cdiv

VECTOR_BYTES, WARP = 16, 32
NAIVE_THREADS = 256
_LINE_BYTES, _MOST_THREADS, _MOST_BLOCKS = 128, 1024, 8


@dataclass(frozen=True)
class RowTile:
    """What the threads of a row hold at once: `vectors` each, in `blocks` blocks of `threads`."""

    x: Tensor
    threads: int
    vectors: int
    blocks: int = 1

    def __post_init__(self) -> None:
        if self.threads < WARP or self.threads.bit_count() != 1:
            raise Unsupported(f"its block must be a power of two, of at least {WARP} threads")

    @property
    def width(self) -> int:
        return VECTOR_BYTES // self.x.item_bytes

    @property
    def alignment(self) -> int:
        """Where rows do not all start at a vector, their vectors start at a multiple of this many elements.

        The elements before and after them are *loose*, and there is at most one for each thread. Else 0.
        """
        is_ragged = self.x.shape[1] % self.width
        return min(_LINE_BYTES // self.x.item_bytes, self.threads // 2) if is_ragged else 0


def _power_of_two(least: int, low: int, high: int) -> int:
    return min(max(1 << (least - 1).bit_length(), low), high)


def _vectors(x: Tensor) -> int:
    return max(x.shape[1] * x.item_bytes // VECTOR_BYTES, 1)


def block_tile(p: Named, x: Tensor) -> RowTile:
    """Two vectors a thread. A long row gets the largest block, so that few rows are in L2 at once."""
    threads = block_size(p, _power_of_two(cdiv(_vectors(x), 2), WARP, _MOST_THREADS))
    return RowTile(x, threads, min(cdiv(_vectors(x), threads), 2 * x.item_bytes))


def cluster_tile(p: Named, x: Tensor) -> RowTile:
    """Up to eight vectors a thread, in small blocks, so that several rows take turns on a multiprocessor."""
    threads = block_size(p, _power_of_two(cdiv(_vectors(x), _MOST_BLOCKS * 8), 256, _MOST_THREADS))
    blocks = _power_of_two(cdiv(_vectors(x), threads * 8), 2, _MOST_BLOCKS)
    return RowTile(x, threads, min(cdiv(_vectors(x), blocks * threads), 8), blocks)
