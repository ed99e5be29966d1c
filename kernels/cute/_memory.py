"""A probe's kernels get pointers, and lay tensors over them."""

from typing import Any

from cutlass import Int64, cute

VECTOR_BYTES = 16


def flat(pointer: cute.Pointer) -> cute.Tensor:
    """The elements from the pointer on. Nothing checks an index against a tensor's size."""
    return cute.make_tensor(pointer, cute.make_layout(1 << 30))


def block_start(elements: Any) -> Int64:
    """Where this block's part begins, if each block takes this many elements."""
    return Int64(cute.arch.block_idx()[0]) * elements


def vectors(pointer: cute.Pointer, count: int, threads: int) -> cute.Tensor:
    """This thread's `count` vectors of 16 bytes, from an aligned tile that a block of `threads` shares."""
    width = VECTOR_BYTES * 8 // pointer.dtype.width
    own = (pointer + cute.arch.thread_idx()[0] * width).align(VECTOR_BYTES)
    return cute.make_tensor(own, cute.make_layout((width, count), stride=(1, threads * width)))
