"""What the four parts share."""

from collections.abc import Iterable, Sequence

from xbackend.model.code.kernel import Kernel
from xbackend.model.code.names import is_mendable
from xbackend.model.frontend import LIBRARY
from xbackend.model.runs.record import Record
from xbackend.report.text import count


def at_most(most: int, sentences: Iterable[str], noun: str) -> list[str]:
    every = list(sentences)
    if len(every) <= most + 1:
        return every
    return [*every[:most], f"That leaves out {count(len(every) - most, f'further {noun}')}."]


def written(records: Sequence[Record]) -> list[Record]:
    """The cells that have code, but for baselines, whose code is their library's business."""
    return [record for record in records if record.artifacts and record.key.backend != LIBRARY]


def own_artifacts(record: Record) -> list[Kernel]:
    """Early records name no origin."""
    return [each for each in record.artifacts if not each.origin or is_mendable(each.origin)]
