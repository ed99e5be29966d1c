"""Let several scripts start and compile side by side, and then have the machine one after another."""

import argparse
import fcntl
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import torch
import torch._functorch.config
from torch._dynamo.callback import CallbackTrigger, on_compile_end, on_compile_start

# The GPU has room for the activations of one of these, and of one other model.
_LARGEST = ("bert", "vit")


@contextmanager
def locked(file: Path, how: int) -> Iterator[IO[str]]:
    with file.open("a") as lock:
        fcntl.flock(lock, how)
        yield lock
        # A process that was forked meanwhile would keep the lock of a file that is only closed.
        fcntl.flock(lock, fcntl.LOCK_UN)


@contextmanager
def in_turn(
    folder: Path, options: argparse.Namespace, build: Callable[[], Callable[[], None]]
) -> Iterator[Callable[[], None]]:
    """The step, after its first call, once no other script is warming up or has its turn.

    Two with the same options warm up in turn, so that the second finds the first one's kernels in the cache.
    """
    twins = hashlib.sha256(repr(options).encode()).hexdigest()[:16]
    at_first = fcntl.LOCK_UN if options.compile else fcntl.LOCK_EX
    with locked(folder / "gpu.lock", fcntl.LOCK_SH):
        step = build()
        with (
            locked(folder / f"{twins}.lock", fcntl.LOCK_EX),
            locked(folder / f"memory-{int(options.model in _LARGEST)}.lock", at_first) as memory,
            # Otherwise the activations would stay while the backward pass compiles.
            torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
        ):
            on_compile_start(lambda why: _while_compiling(why, memory, fcntl.LOCK_UN))
            on_compile_end(lambda why: _while_compiling(why, memory, fcntl.LOCK_EX))
            step()
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
    with locked(folder / "gpu.lock", fcntl.LOCK_EX):
        yield step
        torch.cuda.empty_cache()


def _while_compiling(why: Any, memory: IO[str], how: int) -> None:
    if why.callback_trigger is CallbackTrigger.DYNAMO and not memory.closed:
        fcntl.flock(memory, how)
