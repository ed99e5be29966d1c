"""Run a user's program, and make kernels of the launches in its traces."""

import math
import os
import statistics
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import IO

from xbackend.analysis.analyse import without_code
from xbackend.errors import ToolError
from xbackend.inputs.builds import with_stages
from xbackend.model.code.kernel import Kernel, LaunchFacts, LaunchGroup
from xbackend.model.code.names import is_written_by_hand
from xbackend.model.code.occupancy import occupancy
from xbackend.profiling.launched_code import analyse_launched, origin_of
from xbackend.profiling.trace import Activity, LoadedCode, Trace
from xbackend.toolchain.cache import Cache, cache_root
from xbackend.toolchain.demangle import demangle


def run_to_its_end(line: Sequence[str], variables: Mapping[str, str], output: IO[str] | None) -> int:
    """Run a user's program with more environment variables, and return its exit status."""
    with subprocess.Popen(line, env={**os.environ, **variables}, stdout=output) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            # The script got the interrupt too. What it launched until then is still worth showing.
            return process.wait()


def launched_kernels(
    traces: Mapping[Trace, Sequence[Activity]], arch: str
) -> tuple[dict[tuple[str, str], Kernel], tuple[str, ...]]:
    """The `kernels_of` what was read from the traces of several processes, and notes on what is missing."""
    launches = [pair for trace, activities in traces.items() for pair in with_code(trace, activities)]
    notes = [note for trace in traces for note in notes_on(trace)]
    if untimed := sum(each.time_us is None for _, each in launches):
        notes.append(f"{untimed} launches have no time: the script ended abruptly, or ran its own profiler")
    return kernels_of(launches, arch), tuple(notes)


def with_code(trace: Trace, activities: Iterable[Activity]) -> list[tuple[LoadedCode, Activity]]:
    """Each launch of a kernel, with its machine code."""
    code_of = cache(trace.code_of_function)
    return [(code_of(each.function), each) for each in activities if each.function]


def notes_on(trace: Trace) -> list[str]:
    """What a trace that has been read lacks. Raises if CUPTI refused the tracer."""
    if trace.refusal:
        raise ToolError(f"CUPTI cannot trace the script ({trace.refusal}); run it without another profiler")
    dropped = f"CUPTI dropped {trace.dropped} records, so kernels replayed from graphs may be missing"
    return [dropped] if trace.dropped else []


def identity_of(code: LoadedCode) -> tuple[str, str]:
    return code.name, code.code_sha256 or ""


def kernels_of(
    launches: Iterable[tuple[LoadedCode, Activity]], arch: str, seconds: float = math.inf
) -> dict[tuple[str, str], Kernel]:
    """Each kernel by its `identity_of`, the costliest first. No code is read after `seconds`."""
    alike: dict[tuple[str, str], tuple[LoadedCode, list[Activity]]] = {}
    for code, launch in launches:
        alike.setdefault(identity_of(code), (code, []))[1].append(launch)
    costliest = sorted(alike.values(), key=lambda pair: -sum(each.time_us or 0.0 for each in pair[1]))
    by_code = {code.as_in(_longest(own)): own for code, own in costliest}
    # The user's own come first, since their hazards are findings.
    in_order = sorted(by_code, key=lambda code: not is_written_by_hand(origin_of(code)))
    analysed = analyse_launched(in_order, Cache(cache_root()), seconds=seconds)
    names = demangle(code.name for code in by_code)
    kernels = {}
    for code, own in by_code.items():
        found = analysed[code]
        kernel = (
            with_stages(found.artifact, found.folder)
            if found.artifact
            else without_code(code.name, found.origin, arch, found.why_missing)
        )
        longest = _longest(own)
        registers = kernel.resources.registers or longest.registers
        kernel = replace(
            kernel,
            arch=arch,
            resources=replace(kernel.resources, registers=registers, shared_bytes=longest.shared_bytes),
        )
        groups = _grouped(own, kernel)
        kernels[identity_of(code)] = replace(
            kernel,
            demangled=names[code.name],
            launch=longest.facts,
            launches=groups,
            occupancy=kernel.occupancy or groups[0].occupancy,
        )
    return kernels


def _longest(launches: Sequence[Activity]) -> Activity:
    return max(launches, key=lambda each: each.time_us or 0.0)


def _grouped(launches: Sequence[Activity], kernel: Kernel) -> tuple[LaunchGroup, ...]:
    groups: dict[LaunchFacts, list[Activity]] = {}
    for launch in launches:
        groups.setdefault(replace(launch.facts, arguments=()), []).append(launch)
    summaries = []
    for facts, own in groups.items():
        known = [each.time_us for each in own if each.time_us is not None]
        total, median = (round(sum(known), 3), round(statistics.median(known), 3)) if known else (None, None)
        held = occupancy(
            kernel.arch,
            math.prod(facts.block),
            kernel.resources.registers,
            facts.shared_bytes,
            kernel.shape.barriers,
        )
        summaries.append(LaunchGroup(len(own), total, median, held, **vars(_longest(own).facts)))
    return tuple(sorted(summaries, key=lambda group: (-(group.total_us or 0.0), -group.count)))
