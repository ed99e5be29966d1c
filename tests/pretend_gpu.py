"""Preloaded into a Dask worker: a stand-in GPU that logs its timings. One such worker dies."""

import json
import os
import signal
import time
from pathlib import Path

from xbackend.model.runs.ranking import summarise
from xbackend.model.runs.record import Check, Device
from xbackend.workers.cluster import tasks
from xbackend.workers.messages import Measured


class PretendGpu:
    def measure(self, job):
        log, start = Path(os.environ["PRETEND_LOG"]), time.time()
        if os.environ["PRETEND_GPU"] == "one" and not log.with_name("died").exists():
            log.with_name("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        assert (job.suite / "probes/double.py").is_file() and job.suite.is_relative_to(job.cache.root)
        time.sleep(1.5)
        for cell, (key, entry) in enumerate(job.cells):
            assert (job.cache.root / entry.folder / "kernel-0.cubin").is_file()
            yield key, Measured(cell, Check(0, 0, 0, 0), summarise([1.0], "events", "cold"), (), (), {})
        cells = [key.parameters["n"] for key, _ in job.cells]
        with log.open("a") as file:
            print(
                json.dumps({"gpu": os.environ["PRETEND_GPU"], "cells": cells, "span": [start, time.time()]}),
                file=file,
            )

    def stop(self):
        pass


def dask_setup(worker):
    tasks.find_device = lambda: Device("pretend", "sm_90", 1, 1 << 30, 1 << 20, "none")
    tasks.gpu_uuid = lambda: os.environ["PRETEND_GPU"]
    tasks._start_gpu = PretendGpu
