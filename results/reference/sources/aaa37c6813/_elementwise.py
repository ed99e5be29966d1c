from xbackend.suite import Launch, Named, Scalar, Tensor, block_size, cdiv

from ..probes._elementwise import THREADS


def tiled(
    kernel: str, p: Named, inputs: tuple[Tensor | Scalar, ...], y: Tensor, *template: object, items: int
) -> Launch:
    """Launches `kernel<template..., ITEMS, THREADS>(inputs..., y, n)`."""
    threads = block_size(p, THREADS)
    name = f"{kernel}<{', '.join(map(str, (*template, items, threads)))}>"
    return Launch(name, (*inputs, y, Scalar(y.size, "int64")), cdiv(y.size, items * threads), threads)


def each(kernel: str, p: Named, t: Named) -> Launch:
    """Launches `kernel(x, y, n)` with a thread for each result."""
    threads = block_size(p, THREADS)
    return Launch(kernel, (t.x, t.y, Scalar(p.n, "int64")), cdiv(p.n, threads), threads)


def doubling(p: Named, t: Named, stride: int = 1, items: int = 1) -> Launch:
    return tiled("doubling", p, (t.x,), t.y, stride, items=items)
