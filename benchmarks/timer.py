"""xbackend's timer beside NVBench and Triton's two, on kernels whose length is known from their own clock.

Usage: python -m benchmarks.timer. It needs a GPU that nothing else uses, and `pip install cuda-bench`.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from triton.testing import do_bench, do_bench_cudagraph

from benchmarks.targets import Target, report
from xbackend.measure.device import find_device
from xbackend.measure.own_kernels import keep_busy
from xbackend.measure.timer import COLD, Rival, Timer
from xbackend.model.runs.ranking import is_tie
from xbackend.profiling.tracer import tracing

LENGTHS_US = (2, 10, 100)
PROCESSES, TRIALS = 5, 100
# A copy of so many floats takes about 100 us on an H100.
COPIED = 36 << 20

# For each length: the kernel's own clock, the reading, and the wall time, in us, us and seconds.
Readings = dict[str, tuple[float, float, float]]


def read_with(measure: Callable[[Callable[[], None]], float]) -> Readings:
    elapsed = torch.zeros(1, dtype=torch.int64, device="cuda")
    readings = {}
    for length in LENGTHS_US:
        kernel = partial(keep_busy, 1000 * length, elapsed.data_ptr())
        own = []
        for _ in range(21):
            kernel()
            own.append(int(elapsed) / 1000)
        start = time.perf_counter()
        readings[str(length)] = (statistics.median(own), measure(kernel), time.perf_counter() - start)
    return readings


def ours() -> Readings:
    """A measurement is all three of cold, warm and host."""
    with tracing() as tracer:
        timer = Timer(find_device().l2_bytes, tracer)
        timer.time([Rival(partial(keep_busy, 1000))])
        return read_with(lambda kernel: timer.time([Rival(kernel)])[0].timing.median_us)


def tritons(name: str) -> Readings:
    bench = partial(
        {"do_bench": do_bench, "do_bench_cudagraph": do_bench_cudagraph}[name], return_mode="median"
    )
    bench(partial(keep_busy, 1000))
    return read_with(lambda kernel: 1000 * float(bench(kernel)))


def nvbench() -> Readings:
    """With its default settings; the wall time is what it reports for its cold measurement alone."""
    from cuda import bench

    own = read_with(lambda _: 0.0)
    elapsed = torch.zeros(1, dtype=torch.int64, device="cuda")

    def spin(state: Any) -> None:
        nanoseconds = 1000 * state.get_int64("us")
        with torch.cuda.stream(torch.cuda.ExternalStream(state.get_stream().addressof())):
            state.exec(lambda _: keep_busy(nanoseconds, elapsed.data_ptr()), batched=False)

    bench.register(spin).add_int64_axis("us", LENGTHS_US)
    with tempfile.TemporaryDirectory() as folder:
        bench.run_all_benchmarks(["nvbench", "--quiet", "--json", f"{folder}/out.json"])
        states = json.loads(Path(folder, "out.json").read_text())["benchmarks"][0]["states"]
    readings = {}
    for length, state in zip(map(str, LENGTHS_US), states, strict=True):
        values = {each["tag"]: each["data"][0]["value"] for each in state["summaries"] if each.get("data")}
        readings[length] = (
            own[length][0],
            1e6 * float(values["nv/cold/time/gpu/mean"]),
            float(values["nv/cold/walltime"]),
        )
    return readings


def trials() -> dict[str, int]:
    """On a copy too, since a spinning kernel has less noise than a real one."""
    source, target = torch.randn(2, COPIED * 102 // 100, device="cuda")
    kernels = {
        "spin": [partial(keep_busy, nanoseconds) for nanoseconds in (100_000, 102_000)],
        "copy": [partial(target[:count].copy_, source[:count]) for count in (COPIED, len(source))],
        "2 us spin": [partial(keep_busy, 2000)],
    }
    counts: dict[str, int] = {}
    with tracing() as tracer:
        timer = Timer(find_device().l2_bytes, tracer)
        for name, (base, *longer) in kernels.items():
            rivals = [Rival(each) for each in (base, base, *longer)]
            for _ in range(TRIALS):
                first, again, *slower = (each.timing for each in timer.device_times(rivals, COLD))
                outcomes = {f"{name} ties with itself": is_tie(first, again)}
                outcomes |= {
                    f"{name}: 2% more is found": s.median_us > first.median_us and not is_tie(first, s)
                    for s in slower
                }
                counts |= {label: counts.get(label, 0) + outcome for label, outcome in outcomes.items()}
    return counts


PARTS: dict[str, Callable[[], Any]] = {
    "xbackend": ours,
    "NVBench": nvbench,
    "do_bench": partial(tritons, "do_bench"),
    "do_bench_cudagraph": partial(tritons, "do_bench_cudagraph"),
    "trials": trials,
}


def in_a_fresh_process(part: str) -> Any:
    line = [sys.executable, "-m", "benchmarks.timer", part]
    return json.loads(
        subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()[-1]
    )


def targets() -> Iterator[Target]:
    runs = [in_a_fresh_process("xbackend") for _ in range(PROCESSES)]
    timers = {"xbackend": runs[0]} | {
        name: in_a_fresh_process(name) for name in ("NVBench", "do_bench", "do_bench_cudagraph")
    }
    for name, readings in timers.items():
        print(
            f"{name:<20}",
            *(f"{own:7.2f} reads {read:7.2f} in {wall:6.3f} s;" for own, read, wall in readings.values()),
        )
    for length in map(str, LENGTHS_US):
        own, theirs, their_wall = timers["NVBench"][length]
        error = max(abs(run[length][1] - run[length][0]) for run in runs)
        yield Target(f"{length} us: cold error in us, the worst of {PROCESSES} processes", error, high=1.3)
        if length == "2":
            yield Target("2 us: error / NVBench's", error / (theirs - own), high=0.4)
        else:
            medians = [run[length][1] for run in runs]
            yield Target(f"{length} us: largest median / smallest", max(medians) / min(medians), high=1.01)
        if length != "100":
            yield Target(
                f"{length} us: NVBench's wall time / ours",
                their_wall / max(run[length][2] for run in runs),
                low=20,
            )
    yield from (
        Target(f"{label}, of {TRIALS}", count, low=95)
        for label, count in in_a_fresh_process("trials").items()
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print("\n" + json.dumps(PARTS[sys.argv[1]]()))
    else:
        print(find_device())
        sys.exit(report(list(targets())))
