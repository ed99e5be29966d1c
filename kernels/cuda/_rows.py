from collections.abc import Callable

from xbackend.suite import Launch, Named, Scalar, Tensor

from ..probes._row_tiles import NAIVE_THREADS, RowTile, block_tile, cluster_tile

_TYPES = {"float32": "float", "bfloat16": "__nv_bfloat16"}


def variants_from(
    name: str, arguments: Callable[[Named], tuple[Tensor | Scalar, ...]]
) -> tuple[Callable[[Named, Named], Launch], ...]:
    """An operation's `naive`, `tuned` and `cluster`, from the kernels NAME_naive and NAME_tuned."""

    def naive(p: Named, t: Named) -> Launch:
        args = (*arguments(t), Scalar(p.columns, "int32"))
        return Launch(f"{name}_naive<{_TYPES[p.dtype]}>", args, grid=t.x.shape[0], block=NAIVE_THREADS)

    def tiled(p: Named, t: Named, tile: RowTile) -> Launch:
        row = (_TYPES[p.dtype], p.columns, tile.threads, tile.vectors, tile.blocks, tile.alignment)
        kernel = f"{name}_tuned<{_TYPES[p.dtype]}, Row<{', '.join(map(str, row))}>>"
        return Launch(kernel, arguments(t), t.x.shape[0] * tile.blocks, tile.threads, cluster=tile.blocks)

    return naive, lambda p, t: tiled(p, t, block_tile(p, t.x)), lambda p, t: tiled(p, t, cluster_tile(p, t.x))
