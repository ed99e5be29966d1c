"""Run a user's script as `python` would, and list the kernels that it launched."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from xbackend.errors import ToolError
from xbackend.model.code.occupancy import occupancy
from xbackend.model.inspection import InspectedKernel, LaunchGroup
from xbackend.pipeline.user_kernels import from_artifact, with_readable_names, without_code
from xbackend.profiling.launched_code import analyse_launched
from xbackend.profiling.trace import Activity, LoadedCode, LoadedFunction, Trace
from xbackend.profiling.tracer import injection_variables
from xbackend.toolchain.cache import Cache, cache_root


@dataclass(frozen=True)
class ScriptRun:
    kernels: tuple[InspectedKernel, ...]
    exit_status: int
    notes: tuple[str, ...]


def run_script(script: Path, args: Sequence[str], arch: str, output: IO[str] | None) -> ScriptRun:
    """The driver injects the tracer, so nothing in the script's own interpreter is touched."""
    with tempfile.TemporaryDirectory(prefix="xbackend-") as name:
        folder = Path(name)
        line = [sys.executable, "--", os.fspath(script), *args]
        with subprocess.Popen(
            line, env={**os.environ, **injection_variables(folder)}, stdout=output
        ) as process:
            try:
                process.wait()
            except KeyboardInterrupt:
                # The script got the interrupt too. What it launched until then is still worth showing.
                process.wait()
        kernels, notes = launched_kernels(sorted(folder.iterdir()), arch)
    return ScriptRun(kernels, process.returncode, notes)


def launched_kernels(
    folders: Sequence[Path], arch: str
) -> tuple[tuple[InspectedKernel, ...], tuple[str, ...]]:
    """The kernels in the traces of several processes, the costliest first, and what limits that list."""
    launches: dict[tuple[str, str], tuple[LoadedCode, list[Activity]]] = {}
    notes: list[str] = []
    for folder in folders:
        trace = Trace(folder)
        codes: dict[LoadedFunction, LoadedCode] = {}
        for activity in trace.read():
            if function := activity.function:
                code = codes.get(function) or codes.setdefault(function, trace.code_of_function(function))
                launches.setdefault((code.name, code.code_sha256 or ""), (code, []))[1].append(activity)
        if trace.refusal:
            raise ToolError(
                f"CUPTI cannot trace the script ({trace.refusal}); run it without another profiler"
            )
        notes += [
            f"CUPTI dropped {trace.dropped} records, so kernels replayed from graphs may be missing"
        ] * bool(trace.dropped)
    if untimed := sum(each.time_us is None for _, own in launches.values() for each in own):
        notes.append(f"{untimed} launches have no time: the script ended abruptly, or ran its own profiler")
    by_code = {
        code.as_in(max(own, key=lambda each: each.time_us or 0.0)): own for code, own in launches.values()
    }
    analysed = analyse_launched(by_code, Cache(cache_root()))
    kernels = []
    for code, own in by_code.items():
        found = analysed[code]
        kernel = (
            from_artifact(found.artifact, found.folder, arch)
            if found.artifact
            else without_code(code.name, found.origin, arch, found.why_missing)
        )
        resources = replace(
            kernel.resources,
            registers=kernel.resources.registers or own[0].registers,
            shared_bytes=own[0].shared_bytes,
        )
        kernels.append(replace(kernel, resources=resources, launches=_grouped(own, kernel)))
    return tuple(sorted(with_readable_names(kernels), key=lambda kernel: -(kernel.total_us or 0.0))), tuple(
        notes
    )


def _grouped(launches: Sequence[Activity], kernel: InspectedKernel) -> tuple[LaunchGroup, ...]:
    groups: dict[tuple[tuple[int, ...], tuple[int, ...], int], list[float | None]] = {}
    for launch in launches:
        groups.setdefault((launch.grid, launch.block, launch.shared_bytes or 0), []).append(launch.time_us)
    summaries = []
    for configuration, times in groups.items():
        known = [time for time in times if time is not None]
        total, median = (round(sum(known), 3), round(statistics.median(known), 3)) if known else (None, None)
        _, block, shared_bytes = configuration
        registers = kernel.resources.registers or launches[0].registers
        held = occupancy(kernel.arch, math.prod(block), registers, shared_bytes, kernel.shape.barriers)
        summaries.append(LaunchGroup(*configuration, len(times), total, median, held))
    return tuple(sorted(summaries, key=lambda group: (-(group.total_us or 0.0), -group.count)))
