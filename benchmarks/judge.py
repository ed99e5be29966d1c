"""What judging adds to the wall time of `compare`: beside the same comparison with one check of each result.

Usage: python -m benchmarks.judge. It needs a GPU that nothing else uses.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any
from unittest import mock

import torch
from torch.nn import functional

import xbackend
from benchmarks.targets import Target, report
from xbackend.judge.callables.bench import CallableBench
from xbackend.judge.callables.reference import Reference
from xbackend.judge.trial import Trial
from xbackend.measure.device import find_device

REPEATS = 3
Case = tuple[dict[str, Callable[..., Any]], list[Any], dict[str, Any]]


def softmax() -> Case:
    rivals = {"torch": lambda x: x.softmax(-1), "steps": lambda x: x.exp() / x.exp().sum(-1, True)}
    return rivals, [torch.randn(8192, 1000)], {"reference": lambda x: x.double().softmax(-1)}


def small() -> Case:
    return {"sum": torch.add, "steps": lambda a, b: a - -b}, [torch.randn(4096), torch.randn(4096)], {}


def matmul() -> Case:
    inputs = [torch.randn(4096, 4096).half() for _ in range(2)]
    rivals = {"plain": torch.mm, "transposed": lambda a, b: (b.T @ a.T).T}
    return rivals, inputs, {"reference": lambda a, b: a.double() @ b.double()}


def backward() -> Case:
    rivals = {
        "torch": lambda x, w: functional.rms_norm(x, (4096,), w, 1e-6),
        "steps": lambda x, w: x * (x.square().mean(-1, True) + 1e-6).rsqrt() * w,
    }
    return rivals, [torch.randn(8192, 4096), torch.randn(4096)], {"backward": True}


CASES = {case.__name__: case for case in (softmax, small, matmul, backward)}


def with_one_check(stack: ExitStack) -> None:
    for name in ("_check_other_values", "_check_allocations", "_check_complete", "_review"):
        stack.enter_context(mock.patch.object(Trial, name, lambda *_: None))
    stack.enter_context(mock.patch.object(Reference, "other_values", lambda _: iter(())))
    stack.enter_context(mock.patch("xbackend.judge.callables.bench.CallableEntry.check_further"))
    stack.enter_context(mock.patch("xbackend.judge.callables.bench.CallableEntry.poison"))
    stack.enter_context(mock.patch.object(CallableBench, "extremes", lambda *_: ()))


def seconds(case: str, is_judged: bool) -> list[float]:
    """Of the first comparison in this process, and of a later one. A worker would add its start to both."""
    rivals, inputs, options = CASES[case]()
    times = []
    with ExitStack() as stack:
        if not is_judged:
            with_one_check(stack)
        for _ in range(1 + REPEATS):
            out, start = stack.enter_context(tempfile.TemporaryDirectory()), time.perf_counter()
            run = xbackend.compare(rivals, inputs, out=out, isolate=False, **options)
            times.append(time.perf_counter() - start)
            if run.failed:
                raise SystemExit(str(run))
    return [times[0], statistics.median(times[1:])]


def in_a_fresh_process(case: str, how: str) -> list[float]:
    line = [sys.executable, "-m", "benchmarks.judge", case, how]
    times: list[float] = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    return times


def targets() -> Iterator[Target]:
    # These untimed processes fill the cache of analysed kernels.
    with ThreadPoolExecutor() as pool:
        list(pool.map(in_a_fresh_process, CASES, ["plain"] * len(CASES)))
    for case in CASES:
        plain, judged = (in_a_fresh_process(case, how) for how in ("plain", "judged"))
        for when, ours, theirs in zip(("first", "later"), judged, plain, strict=True):
            yield Target(f"{case}, {when} comparison: {ours:.2f} s / {theirs:.2f} s", ours / theirs, high=2)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(seconds(sys.argv[1], sys.argv[2] == "judged")))
    else:
        print(find_device())
        sys.exit(report(list(targets())))
