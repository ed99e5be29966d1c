"""Runs as one CSV table, with a row for each cell."""

import csv
import io
from collections.abc import Sequence

from xbackend.report.frame import to_row
from xbackend.report.stored import StoredRun
from xbackend.report.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def render_csv(runs: Sequence[StoredRun]) -> str:
    rows = [(run.name, to_row(record)) for run in runs for record in run.records]
    columns = list(dict.fromkeys(name for _, row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    # A probe's own column never changes its name.
    writer.writerow(map(_field, ["xbackend_run" if "run" in columns else "run", *columns]))
    writer.writerows(map(_field, [name, *map(row.get, columns)]) for name, row in rows)
    return text.getvalue()


def _field(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula. Numbers stay numbers."""
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS) else text
