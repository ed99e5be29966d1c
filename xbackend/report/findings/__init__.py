"""What one probe's records show, in four parts. Every sentence follows from the records."""

from collections.abc import Sequence

from xbackend.model.runs.record import Record
from xbackend.report.findings.implication import implication
from xbackend.report.findings.interpretation import interpretation
from xbackend.report.findings.observation import observation
from xbackend.report.findings.validation import validation

# Each part's title, its writer, and the sentence to show if that writes none.
_PARTS = (
    ("Observation", observation, "No cell has a record."),
    ("SASS validation", validation, "No machine code was captured."),
    ("Execution interpretation", interpretation, "The records show no difference in execution to explain."),
    ("Codegen implication", implication, "The records favour no way of writing this over another."),
)


def findings(records: Sequence[Record]) -> dict[str, list[str]]:
    """Each part's title and its sentences, as plain text, for the records of one probe in one run."""
    return {title: list(write(records) if records else ()) or [empty] for title, write, empty in _PARTS}
