"""The judge on CPU tensors. ATen's operations stand in for kernels; tests/gpu has the real ones."""

import ctypes
from dataclasses import replace

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from xbackend.errors import WrongResult
from xbackend.judge.callables.compare_bench import CompareBench
from xbackend.judge.contest import contest
from xbackend.judge.observer import Observer
from xbackend.model.frontend import CALLABLE
from xbackend.model.runs.key import CellKey
from xbackend.profiling.trace import KERNEL, Activity
from xbackend.workers.messages import CompareJob

TIMED_CALLS = 12
_NO_KERNELS = ("empty", "new_empty", "clone", "copy_", "set_", "detach", "_local_scalar")


def write_beside(tensor, index):
    """As a faulty kernel would: element `index` of a contiguous CPU tensor, whatever its size."""
    ctypes.memset(tensor.data_ptr() + index * tensor.element_size(), 0, tensor.element_size())


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.launched = []

    def __torch_dispatch__(self, operator, types, args=(), keywords=None):
        if not (operator.is_view or operator.__name__.startswith(_NO_KERNELS)):
            self.launched.append(Activity(KERNEL, operator.__name__, 1.0, start_ns=1000 * len(self.launched)))
        return operator(*args, **keywords or {})


class CpuObserver(Observer):
    def __init__(self):
        super().__init__("cpu", None)

    def observe(self, call, *rest):
        with Operations() as operations:
            return replace(super().observe(call, *rest), launched=operations.launched)


class CpuTimer:
    def __init__(self, observer):
        self.observer = observer

    def time(self, rivals, announce):
        for _ in range(TIMED_CALLS):
            for index, rival in enumerate(rivals):
                announce(index)
                rival.reset()
                rival.poison()
                observed = self.observer.observe(rival.call)
                rival.review(observed.returned, observed.launched)
        return [None] * len(rivals)


def judged(rivals, inputs, reference=None, observer=None, least_time_us=1e9, may_fault=True, **options):
    """Each label's Check or WrongResult, and the work."""
    labels, observer = list(rivals), observer or CpuObserver()
    cells = tuple((CellKey("compare", CALLABLE, label, "sm_90"), n) for n, label in enumerate(labels))
    is_rival = any(reference is each for each in rivals.values())
    job = CompareJob(None, cells, "the reference", None, None, reference_is_rival=is_rival)
    bench = CompareBench(replace(job, **options), (list(rivals.values()), tuple(inputs), reference), observer)
    trials, outcomes = {}, {}
    with torch.random.fork_rng(devices=[]):
        for cell in range(len(labels)):
            try:
                trials[cell] = bench.admit(cell, lambda _: None)
            except WrongResult as error:
                outcomes[cell] = error
        for cell, outcome in contest(bench, trials, CpuTimer(observer)):
            outcomes[cell] = outcome if isinstance(outcome, WrongResult) else outcome[0]
        work = bench.work(least_time_us)
        for cell, name, is_right in bench.extremes(may_fault):
            outcomes[cell] = replace(outcomes[cell], extremes={**outcomes[cell].extremes, name: is_right})
    return {label: outcomes[cell] for cell, label in enumerate(labels)}, work
