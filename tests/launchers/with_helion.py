import helion
import helion.language as hl
import torch


@helion.kernel(config=helion.Config(block_sizes=[1024]))
def axpy_kernel(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        y[tile] = 2 * x[tile] + 1
    return y


def axpy(x):
    return axpy_kernel(x)


@helion.kernel
def untuned_product(a, b):
    c = torch.empty([a.size(0), b.size(1)], device=a.device)
    for rows, columns in hl.tile(c.size()):
        c[rows, columns] = hl.dot(a[rows, :], b[:, columns])
    return c


@helion.kernel(config=helion.Config(block_sizes=[1024]))
def broken(x):
    for tile in hl.tile(x.size(0)):
        x[tile] = x[tile, tile]  # broken
