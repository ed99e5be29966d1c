"""Records in groups: by probe, and into cases, whose cells are rivals."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from xbackend.model.frontend import in_column_order
from xbackend.model.runs.key import Parameters
from xbackend.model.runs.record import Record

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def gathered(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    """The items under each key, all in the order of their first mention."""
    groups: dict[K, list[T]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    return gathered((key(item), item) for item in items)


def by_probe(records: Iterable[Record]) -> dict[str, list[Record]]:
    return grouped(records, lambda record: record.key.probe)


def by_backend(records: Iterable[Record]) -> dict[str, list[Record]]:
    return grouped(records, lambda record: record.key.backend)


def by_form(records: Iterable[Record]) -> dict[str, list[Record]]:
    return grouped(records, lambda record: record.key.form)


def backends_of(records: Iterable[Record]) -> list[str]:
    return in_column_order(record.key.backend for record in records)


def case_settings(record: Record) -> Parameters:
    return {"arch": record.key.arch, **record.key.parameters, "environment": record.key.environment}


def common_settings(records: Sequence[Record]) -> Parameters:
    every = [case_settings(record) for record in records]
    return {name: value for name, value in every[0].items() if all(each.get(name) == value for each in every)}


def spelled(settings: Parameters) -> str:
    return " ".join(str(value) if name == "arch" else f"{name}={value}" for name, value in settings.items())


def cases_of(records: Sequence[Record]) -> dict[str, list[Record]]:
    """The rivals among one probe's records, each group under the settings that tell it from the others."""
    common = common_settings(records) if records else {}
    return {
        spelled(
            {name: value for name, value in case_settings(rivals[0]).items() if name not in common}
        ): rivals
        for rivals in grouped(records, lambda record: record.key.rivalry).values()
    }
