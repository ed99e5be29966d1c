"""What one probe's records show, in four parts. Every sentence follows from the records."""

from collections.abc import Sequence
from dataclasses import dataclass

from xbackend.model.record import Record
from xbackend.report.cases import cases_of
from xbackend.report.explain import explain


@dataclass(frozen=True)
class Findings:
    # Each part's title and its sentences, as plain text.
    parts: tuple[tuple[str, tuple[str, ...]], ...]


def findings(records: Sequence[Record]) -> Findings:
    """Of one probe in one run."""
    return Findings(
        (
            ("Observation", ()),
            ("SASS validation", ()),
            ("Execution interpretation", tuple(explain(cases_of(records)))),
            ("Codegen implication", ()),
        )
    )
