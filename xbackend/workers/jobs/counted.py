"""The program that Nsight Compute runs: each cell once, in an NVTX range with its number."""

import itertools
import pickle
import sys
from pathlib import Path

import torch

from xbackend.judge.observer import Observer
from xbackend.judge.probe_bench import Bench
from xbackend.workers.jobs.counters import RANGE


def main(plan: Path) -> None:
    numbers = itertools.count()
    for job in pickle.loads(plan.read_bytes()):
        bench = Bench(job, Observer("cuda", None))
        for cell in range(len(job.cells)):
            call = bench.bind(cell, {})[1]
            # The first call may compile and autotune.
            call()
            torch.cuda.synchronize()
            with torch.cuda.nvtx.range(f"{RANGE}{next(numbers)}"), torch.cuda.profiler.profile():
                call()
                torch.cuda.synchronize()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
