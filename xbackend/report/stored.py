"""A run as the reports see it, and the command that makes one of its cells again."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

from xbackend.model.key import CALLABLE
from xbackend.model.record import Record


@dataclass(frozen=True)
class StoredRun:
    # No machine path: reports are shared.
    name: str
    records: tuple[Record, ...]
    # The text of a file that a record names; None if the run does not keep it, or it lies outside the run.
    read: Callable[[str], str | None]
    # Each damaged record, with what is wrong with it.
    skipped: tuple[str, ...] = ()


def reproduce(record: Record) -> str:
    """Empty for a cell of `compare`, whose code no command can name."""
    key = record.key
    if key.backend == CALLABLE:
        return ""
    words = ["xbackend", "run", key.probe, *(["--suite", record.suite] if record.suite else [])]
    words += ["--backend", key.backend, "--variant", key.variant, "--arch", key.arch]
    for name, value in {**key.parameters, **key.changed_options}.items():
        words += ["--set", f"{name}={value}"]
    return shlex.join(words)
