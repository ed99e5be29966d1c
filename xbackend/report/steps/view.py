"""The sentences and cells about one profile, which the terminal, the page and Markdown lay out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xbackend.analysis.steps.tables import ProfileTables
from xbackend.model.steps.profile import ProfileFindings, StepFinding
from xbackend.model.steps.rows import CallRow, KernelRow, LineRow, ModuleRow, OperationRow, ProfileRow
from xbackend.model.steps.timeline import Basis, Phase
from xbackend.model.words import count
from xbackend.report.runs.cases import grouped
from xbackend.report.steps.wording import (
    ShortSources,
    amount,
    duration,
    message_of,
    one_line,
    operation_name,
    path_end,
    place_of,
    sentence,
    share_text,
)
from xbackend.report.text import listed, span

# A finding that saves less of the step is folded into one line.
MINOR_SAVING = 0.02
# What is known for less of the time than this is marked as partial.
_NEARLY_ALL = 0.95
_MOST_NAMED = 3
UNKNOWN = "?"


@dataclass(frozen=True)
class ProfileView:
    tables: ProfileTables

    @property
    def found(self) -> ProfileFindings:
        return self.tables.found

    @cached_property
    def basis(self) -> Basis:
        """That of the step's time."""
        if self.found.is_measured:
            return Basis.MEASURED
        is_estimate = any(each.basis is Basis.ESTIMATED for each in self.found.calls)
        return Basis.ESTIMATED if is_estimate else Basis.PREDICTED

    @cached_property
    def short_source(self) -> ShortSources:
        callers = {each.caller for each in self.found.calls}
        own = (source for each in callers for source in (each.source, each.library_source))
        return ShortSources([*own, *(each.source for each in self.found.findings)])

    @cached_property
    def has_backward(self) -> bool:
        return any(each.phase is Phase.BACKWARD for each in self.found.calls)

    @property
    def columns(self) -> tuple[str, ...]:
        """The headings of a wide table's figures."""
        phases = ("forward", "backward") if self.has_backward else ()
        return ("time", "step", *phases, "calls", "FLOPs", "bytes", "roof")

    def time(self, time_us: float) -> str:
        """A part of the step's time, with `~` unless the step was measured."""
        return duration(time_us, Basis.MEASURED if self.found.is_measured else Basis.PREDICTED)

    def share(self, time_us: float) -> str:
        return share_text(time_us / self.found.step_us if self.found.step_us else 0.0)

    @property
    def about(self) -> str:
        found = self.found
        gpu = found.gpu or "a GPU that is not named"
        where = f"measured on {gpu}" if found.is_measured else f"predicted for the {gpu}, without a GPU"
        roofs = f"the {found.card}'s roofs" if found.card else "no roofs"
        return where if found.card == found.gpu and found.card else f"{where}; {roofs}"

    @property
    def step_time(self) -> str:
        band = "" if self.found.is_measured else f" ±{self.found.error:.0%}"
        return duration(self.found.step_us, self.basis) + band

    @property
    def answer(self) -> str:
        found = self.found
        subject = "A step takes" if found.step_mark else "The whole recording takes"
        if found.untimed:
            # What looks like idle time may be theirs.
            return f"{subject} {self.step_time}, plus the unknown time of {_some(found.untimed)}."
        times = (found.busy_us, found.idle_us)
        busy, idle = (f"{self.time(each)} ({each / (found.step_us or 1):.0%})" for each in times)
        return f"{subject} {self.step_time}: the GPU is busy for {busy} and idle for {idle}."

    @property
    def steps_text(self) -> str:
        """Which step is shown, and which were set apart."""
        found = self.found
        usual, typical = [each for each in found.steps if not each.set_apart], found.steps[found.typical]
        launches = count(typical.launches, "launch", "launches")
        mark = f", marked by {found.step_mark}" if found.step_mark else ""
        if typical.set_apart:
            shown = f"Step {found.typical + 1} of {len(found.steps):,}{mark}"
        elif len(usual) > 1:
            times = span((each.time_us for each in usual), self.time)
            shown = f"The median of {len(usual):,} steps ({times}){mark}"
        else:
            shown = f"The only usual step{mark}" if found.step_mark else "No steps were marked"
        return " ".join(filter(None, (f"{shown}; {launches}.", self._set_apart_text())))

    def _set_apart_text(self) -> str:
        steps = self.found.steps
        apart = grouped((each for each in steps if each.set_apart), lambda each: each.set_apart)
        parts = []
        for why, own in apart.items():
            facts = [f"{len(own):,} steps"] if own[1:] else []
            # A prediction knows nothing of the time that the host takes to set up or compile.
            facts += [self.time(sum(each.time_us for each in own))] if self.found.is_measured else []
            parts.append(f"{why} ({', '.join(facts)})" if facts else why)
        spent = {
            "compiling": sum(each.compiling_us for each in steps),
            "autotuning": sum(each.autotuning_us for each in steps),
        }
        took = listed(f"{name} took {duration(time_us)}" for name, time_us in spent.items() if time_us)
        said = "; ".join(filter(None, (", ".join(parts), took)))
        return f"Set apart: {said}." if said else ""

    def is_minor(self, finding: StepFinding) -> bool:
        """One that saves little only while the host is slow is not."""
        most_us = max(finding.saves_us or 0.0, finding.saves_kernels_us or 0.0)
        return finding.saves_us is not None and most_us < MINOR_SAVING * self.found.step_us

    @property
    def major_findings(self) -> list[StepFinding]:
        return [each for each in self.found.findings if not self.is_minor(each)]

    def saving(self, finding: StepFinding) -> str:
        """A saving is never a measurement."""
        if finding.saves_us is None:
            return "not priced"
        idle = " idle" if finding.is_idle_time else ""
        saving = f"{duration(finding.saves_us, Basis.PREDICTED)}{idle} ({self.share(finding.saves_us)})"
        if finding.is_held_up:
            return f"{saving}, {duration(finding.saves_kernels_us or 0.0, Basis.PREDICTED)} of kernels"
        return saving

    def place(self, work: StepFinding | CallRow) -> str:
        return place_of(work, self.short_source)

    def message(self, finding: StepFinding) -> str:
        return message_of(finding, self.found.is_measured)

    def folded_text(self, findings: Sequence[StepFinding]) -> str:
        """Several findings in one line, with the sum of their savings."""
        rules = grouped(findings, lambda each: each.rule)
        names = [rule if len(own) == 1 else f"{rule} x{len(own)}" for rule, own in rules.items()]
        total = duration(sum(each.saves_us or 0.0 for each in findings), Basis.PREDICTED)
        size = f" under {MINOR_SAVING:.0%}" if all(map(self.is_minor, findings)) else ""
        more = " more" if len(findings) < len(self.found.findings) else ""
        return f"{len(findings)}{more}{size} ({total} in all): {', '.join(names)}"

    @property
    def no_findings_text(self) -> str:
        if self.found.findings:
            return f"Nothing that was found would save {MINOR_SAVING:.0%} of the step."
        return "No rule found anything to change."

    def label(self, row: ProfileRow, parent: str = "") -> tuple[str, str]:
        """A row's name, and what stands dimly beside it. A module's path starts below `parent`."""
        name, detail = row.name, ""
        if isinstance(row, ModuleRow):
            if parent and name.startswith(parent) and name[len(parent) + 1 :]:
                name = name[len(parent) + 1 :]
            kind = "" if name.rpartition(".")[2].startswith(row.class_name) else row.class_name
            detail = f"{kind} x{row.layers}" if row.layers > 1 else kind
        elif isinstance(row, OperationRow | CallRow):
            name, detail = operation_name(name), row.shapes
        elif isinstance(row, LineRow):
            name = self.short_source(row.source) or name
            module = path_end(row.module)
            within = row.function if row.library_lines or not module else module
            detail = row.text or (f"in {within}" if within else "")
        elif isinstance(row, KernelRow) and row.demangled:
            detail = ", ".join(operation_name(each) for each in row.operations[:_MOST_NAMED] if each != name)
        return one_line(name), one_line(detail)

    def call_place(self, row: CallRow) -> str:
        phase = row.phase.value if self.has_backward or row.phase is not Phase.FORWARD else ""
        return ", ".join(filter(None, (phase, self.place(row))))

    def cells(self, row: ProfileRow) -> dict[str, str]:
        """A row's figures by their column's heading."""
        bound = ">" if row.counted_us < _NEARLY_ALL * row.time_us else ""
        mark = "" if row.basis is Basis.MEASURED else "~"
        roof = UNKNOWN if row.roof_share is None else f"{mark}{row.roof_share:.0%}"
        is_of_a_part = row.roof_share is not None and row.counted_us < row.time_us / 2
        return {
            "time": duration(row.time_us, row.basis),
            "step": share_text(row.share),
            "forward": self.time(row.forward_us) if row.forward_us else "",
            "backward": self.time(row.backward_us) if row.backward_us else "",
            "bwd": f"{row.backward_us / row.time_us:.0%}" if row.backward_us and row.time_us else "",
            "calls": f"{row.launches if isinstance(row, KernelRow) else row.calls:,}",
            "FLOPs": UNKNOWN if row.flops is None or (bound and not row.flops) else bound + amount(row.flops),
            "bytes": UNKNOWN if row.bytes is None else bound + amount(row.bytes),
            "roof": f"({roof})" if is_of_a_part else roof,
        }

    def facts(self, row: ProfileRow) -> Iterator[tuple[str, str]]:
        """All that is known of one row, with labels."""
        cells = self.cells(row)
        times = {phase: getattr(row, f"{phase}_us") for phase in Phase}
        phases = ", ".join(f"{phase} {self.time(time_us)}" for phase, time_us in times.items() if time_us)
        yield "time", f"{cells['time']}, {cells['step']} of the step" + (f": {phases}" if phases else "")
        yield "calls", f"{row.calls:,}, with {count(row.launches, 'launch', 'launches')}"
        if row.flops is None and row.bytes is None:
            yield "work", "not known"
        else:
            is_partial = row.counted_us < _NEARLY_ALL * row.time_us
            known = (
                f"; known for {share_text(row.counted_us / row.time_us)} of its time" if is_partial else ""
            )
            yield "work", f"{cells['FLOPs']} FLOPs, {cells['bytes']} bytes{known}"
        if row.roof_share is not None:
            yield "roof", f"{cells['roof']} of what the {self.found.card} allows, mostly its {row.roof} limit"
        if isinstance(row, ModuleRow) and row.own_us < row.time_us:
            yield "itself", f"{self.time(row.own_us)} outside its submodules"
        if isinstance(row, LineRow) and row.function:
            yield "function", row.function
        if isinstance(row, KernelRow) and row.demangled not in ("", row.name):
            yield "name", row.demangled

    @property
    def legend(self) -> str:
        marks = "" if self.found.is_measured else "~ predicted, est. from shapes, "
        return f"{marks}? unknown, > and () partly known. roof: least possible time / time."

    @property
    def notes(self) -> list[str]:
        found, tables = self.found, self.tables
        notes = [sentence(f"Note: {each}") for each in found.notes]
        for why, names in grouped(found.untimed, found.untimed.__getitem__).items():
            notes.append(sentence(f"No time for {_some(names)}: {why}"))
        if found.calls and min(tables.operation_share, tables.place_share or 1) < _NEARLY_ALL:
            operation, place = map(share_text, (tables.operation_share, tables.place_share))
            notes.append(f"Of the GPU's time, {operation} has an operation and {place} a line or a module.")
        if tables.device_us > found.busy_us / _NEARLY_ALL:
            notes.append(f"Streams overlap, so the rows add up to {self.time(tables.device_us)}.")
        if found.exit_status:
            notes.append(f"The script ended with status {found.exit_status}; these are its steps until then.")
        return notes


def _some(operations: Iterable[str]) -> str:
    names = list(map(operation_name, operations))
    more = [f"{len(names) - _MOST_NAMED} more"] if names[_MOST_NAMED:] else []
    return listed([*names[:_MOST_NAMED], *more])
