"""What `analyze`, `inspect` and `simulate` find."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

from xbackend.model.code.cost import PredictedTime, in_sequence
from xbackend.model.code.counters import LaunchCounters
from xbackend.model.code.kernel import Kernel
from xbackend.model.code.names import short_name
from xbackend.model.code.simulation import Counts, Fault, SimulatedLaunch, WithTime, summed
from xbackend.model.code.tuning import Tuning
from xbackend.model.code.verdict import Hazard, largest_first
from xbackend.model.codec import STORED_AS

# What a note says of a kernel whose launch was tried in vain.
HAS_NO_TIME = "has no predicted time"


@dataclass(frozen=True, repr=False)
class AnalysisFindings:
    # What the file was recognised as.
    kind: str
    kernels: tuple[Kernel, ...]
    # The counters, if the file is a page of Nsight Compute.
    profiles: tuple[LaunchCounters, ...] = ()
    # What a report calls it.
    title: str = field(default="", compare=False)


@dataclass(frozen=True, repr=False)
class InspectionFindings:
    kernels: tuple[Kernel, ...]
    # The script's exit status, if a script was run.
    exit_status: int | None = None
    notes: tuple[str, ...] = ()
    # What a report calls it, and the name and text of the file that was inspected, which a page shows.
    title: str = field(default="", compare=False)
    sources: tuple[tuple[str, str], ...] = field(default=(), compare=False, metadata={STORED_AS: None})
    # The autotuners that a callable ran, with their candidates.
    tunings: tuple[Tuning, ...] = ()


@dataclass(frozen=True, repr=False, kw_only=True)
class SimulationFindings(Counts, WithTime):
    """Launches that ran on the CPU, in order. Its own counts are their totals."""

    launches: tuple[SimulatedLaunch, ...]
    # What the callable returned, if one was simulated.
    result: Any = field(default=None, compare=False, metadata={STORED_AS: None})
    notes: tuple[str, ...] = ()
    # The autotuners that it ran, with their candidates.
    tunings: tuple[Tuning, ...] = ()
    # What a report calls it.
    title: str = field(default="", compare=False)

    @classmethod
    def of(cls, launches: Iterable[SimulatedLaunch], **fields: Any) -> Self:
        launches = tuple(launches)
        return cls(launches=launches, **summed(launches), **fields)

    @functools.cached_property
    def why_no_time(self) -> str:
        """The first launch without a time gives the reason, since a part of the time would mislead."""
        lacking = next((each for each in self.launches if each.why_no_time), None)
        if lacking is None or len(self.launches) == 1:
            return lacking.why_no_time if lacking else ""
        return f"{short_name(lacking.demangled)} has none, as {lacking.why_no_time}"

    @functools.cached_property
    def predicted(self) -> PredictedTime | None:
        """The launches one after another, each with a cold L2."""
        times = [] if self.why_no_time else [each.predicted for each in self.launches if each.predicted]
        return in_sequence(times) if times else None

    @property
    def findings(self) -> tuple[Hazard, ...]:
        """What would make it faster, the largest saving first."""
        return tuple(finding for _, finding in self.findings_by_launch)

    @functools.cached_property
    def findings_by_launch(self) -> list[tuple[SimulatedLaunch, Hazard]]:
        """Each finding of each kernel once, with the launch where it costs most, and priced over all."""
        if not (whole_us := self.time_us):
            return []
        alike: dict[tuple[str, str, str], list[tuple[SimulatedLaunch, Hazard]]] = {}
        for launch in self.launches:
            for each in launch.findings:
                place = "" if len(self.launches) > 1 else each.message
                alike.setdefault((launch.kernel, each.rule, place), []).append((launch, each))
        launches, findings = {}, []
        for pairs in alike.values():
            launch, finding = max(pairs, key=lambda pair: pair[1].saves_us or 0)
            if finding.saves_us is not None and len(self.launches) > 1:
                saves_us = round(sum(each.saves_us or 0 for _, each in pairs), 3)
                finding = replace(finding, saves_us=saves_us, share=round(saves_us / whole_us, 4))
            launches[id(finding)] = launch
            findings.append(finding)
        return [(launches[id(each)], each) for each in largest_first(findings)]

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(fault for launch in self.launches for fault in launch.faults)

    @property
    def sampled(self) -> bool:
        """Whether any launch was counted from a sample, which leaves its results incomplete."""
        return any(launch.sampled for launch in self.launches)
