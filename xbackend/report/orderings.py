"""Metrics named `family.member`, stated as an order within the family."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from xbackend.model.record import Record
from xbackend.report.cases import grouped
from xbackend.report.subsets import place_of
from xbackend.report.text import count, figure, span

T = TypeVar("T")
Order = tuple[tuple[str, ...], ...]
EQUAL_WITHIN = 0.01
_MOST_ORDERS = 6


def tiers(items: Iterable[T], value: Callable[[T], float], within: float = EQUAL_WITHIN) -> list[list[T]]:
    """From the greatest down. All of a tier are near its first, so that equality cannot creep."""
    found: list[list[T]] = []
    for item in sorted(items, key=value, reverse=True):
        if found and value(found[-1][0]) - value(item) <= within * abs(value(found[-1][0])):
            found[-1].append(item)
        else:
            found.append([item])
    return found


def families(record: Record) -> dict[str, dict[str, float]]:
    """A family needs two members."""
    names = grouped((name for name in record.metrics if "." in name), lambda name: name.partition(".")[0])
    return {
        family: {name.partition(".")[2]: record.metrics[name] for name in members}
        for family, members in names.items()
        if len(members) > 1
    }


def orderings(records: Sequence[Record]) -> list[str]:
    """Of one probe. Cells with the same order share a sentence."""
    measured = [record for record in records if not record.status.failed]
    found = [(family, r, values) for r in measured for family, values in families(r).items()]
    alike = grouped(found, lambda each: (each[0], _order(each[2])))
    sentences = []
    for (family, order), same in list(alike.items())[:_MOST_ORDERS]:
        ranks = (
            " ~ ".join(f"{name} ({span((values[name] for *_, values in same), figure)})" for name in tier)
            for tier in order
        )
        sentences.append(f"{family} {place_of([each[1] for each in same], measured)}: {' > '.join(ranks)}.")
    left = len(alike) - len(sentences)
    return sentences + [f"That leaves out {count(left, 'further order')}."] * bool(left)


def _order(values: dict[str, float]) -> Order:
    return tuple(tuple(sorted(tier)) for tier in tiers(values, values.__getitem__))
