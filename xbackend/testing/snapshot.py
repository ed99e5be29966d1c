"""A kernel's shape as a short text that names no register, address or source line."""

import difflib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from xbackend.errors import UsageError
from xbackend.isa.instruction import Family, Space
from xbackend.model.fusion import FusionFindings
from xbackend.model.inspection import InspectedKernel
from xbackend.model.shape import Access, Loop
from xbackend.report.text import printable
from xbackend.testing.evidence import complaint, fail_on, kernels_of, sites_where
from xbackend.toolchain.outputs import SNAPSHOT, write_into

__tracebackhide__ = True
FORMAT = 1
_HEADER = re.compile(r"xbackend shape snapshot, format (\d{1,9})")
# Their number follows from register allocation and padding alone.
_IGNORED = ("MOV", "NOP")


def snapshot_of(result: Any) -> str:
    """Users' files hold this text, so its wording changes only with a new format."""
    sections = [[f"xbackend shape snapshot, format {FORMAT}"]]
    if isinstance(result, FusionFindings):
        compiled = result.compiled
        steps = [f"step: {step.phase} {step.name}" for step in compiled.steps]
        sections.append([*steps, f"graph breaks: {len(compiled.graph_breaks)}"])
    sections += [[_heading(kernel), *_facts(kernel)] for kernel in _kernels(result)]
    return printable("\n\n".join("\n".join(section) for section in sections)) + "\n"


def _kernels(result: Any) -> list[InspectedKernel]:
    only_calls = (
        isinstance(result, FusionFindings) and result.compiled.extern_calls and not result.compiled.kernels
    )
    # A script's kernels come by their time, which varies.
    return (
        []
        if only_calls
        else sorted(kernels_of(result), key=lambda each: (each.label, each.shape.instructions))
    )


def _heading(kernel: InspectedKernel) -> str:
    return f"kernel: {' '.join(kernel.label.split())} for {kernel.arch}"


def _facts(kernel: InspectedKernel) -> Iterator[str]:
    shape = kernel.shape
    accesses: Counter[str] = Counter()
    for access in shape.accesses:
        if access.space is not Space.CONSTANT:
            accesses[_access(access)] += access.count
    yield from (f"memory: {number} x {access}" for access, number in sorted(accesses.items()))
    yield from map(_loop, shape.loops)
    yield "operations: " + ", ".join(
        f"{name} {n}" for name, n in sorted(shape.operations.items()) if name not in _IGNORED
    )
    yield f"math: {', '.join(sorted(shape.math)) or 'exact'}"
    yield f"spill: {kernel.resources.spill_store_bytes or 0} bytes"
    yield f"hazards: {', '.join(sorted(hazard.rule for hazard in kernel.hazards)) or 'none'}"


def _access(access: Access) -> str:
    stride = "" if access.lane_stride is None else f", lane stride {access.lane_stride}"
    return f"{access.bits}-bit {access.space} {access.kind}{stride}"


def _loop(loop: Loop) -> str:
    chains = sorted(Counter(f"{chain.depth} {chain.opcode}" for chain in loop.chains).items())
    facts = [
        f"depth {loop.nesting}",
        f"unrolled {loop.unroll}",
        *(f"{n} x chain of {chain}" for chain, n in chains),
    ]
    return f"loop: {', '.join(facts)}"


def check_snapshot(result: Any, path: Path, update: bool, command: str) -> None:
    current = snapshot_of(result)
    stored = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else None
    header = _HEADER.match(stored or "")
    if header and int(header[1]) > FORMAT:
        raise UsageError(
            f"{path} has format {header[1]}, and this release reads up to {FORMAT}; upgrade xbackend"
        )
    if stored is not None and _lines(stored) == _lines(current):
        return
    if update:
        write_into(path.parent, {path.name: (current, SNAPSHOT)})
    elif stored is None or header is None:
        problem = "does not exist" if stored is None else "is no shape snapshot"
        fail_on([f"{path} {problem}; `{command}` writes it"])
    else:
        changes = [
            line
            for line in difflib.ndiff(_lines(stored), _lines(current))
            if line[0] in "+-" or "kernel: " in line
        ]
        evidence = [
            each for kernel in _kernels(result) for each in _evidence(kernel, _section(stored, kernel))
        ]
        fail_on(
            [
                f"the shape differs from {path} (-) now (+):",
                *changes,
                *evidence,
                f"If that is meant, run `{command}`.",
            ]
        )


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _section(stored: str, kernel: InspectedKernel) -> list[str]:
    """What the file says of this kernel; of all kernels, if it was renamed."""
    sections = [_lines(each) for each in re.split(r"^(?=kernel: )", stored, flags=re.MULTILINE)]
    return next((each for each in sections if each[:1] == [_heading(kernel)]), _lines(stored))


def _evidence(kernel: InspectedKernel, before: Sequence[str]) -> Iterator[str]:
    """The instructions behind each fact that is new."""
    new = [fact for fact in _facts(kernel) if fact not in before]
    if not new:
        return
    old_hazards = " ".join(line for line in before if line.startswith("hazards: "))
    for hazard in kernel.hazards:
        if hazard.rule not in old_hazards:
            yield complaint(
                kernel, f"{hazard.rule}: {hazard.message}", hazard.sites, hazard.count, hazard.remedy
            )
    kinds = {
        (a.kind, a.space, a.bits)
        for a in kernel.shape.accesses
        if any(fact.endswith(f" {_access(a)}") for fact in new)
    }
    if kinds:
        yield complaint(
            kernel,
            "these accesses changed",
            *sites_where(kernel, lambda op: (op.family, op.space, op.bits) in kinds),
        )
    for loop in kernel.shape.loops:
        if _loop(loop) in new:
            yield complaint(
                kernel, "this loop changed; its critical path", loop.critical_path, loop.critical_length
            )
    counts = {
        name: int(n)
        for line in before
        if line.startswith("operations: ")
        for name, n in re.findall(r"(\w+) (\d{1,9})", line)
    }
    now = {name: n for name, n in kernel.shape.operations.items() if name not in _IGNORED}
    changed = [name for name in now if now[name] > counts.get(name, 0)] or [
        name for name in now if now[name] != counts[name]
    ]
    memory = (Family.LOAD, Family.STORE) if kinds else ()
    sites, total = sites_where(kernel, lambda op: op.name in changed and op.family not in memory)
    if total:
        yield complaint(kernel, f"the number of {', '.join(changed)} changed", sites, total)
