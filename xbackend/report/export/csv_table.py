"""Runs as one CSV table, with a row for each cell."""

import csv
import io
from collections.abc import Sequence

from xbackend.report.export.frame import to_rows
from xbackend.report.runs.stored import StoredRun
from xbackend.report.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def render_csv(runs: Sequence[StoredRun]) -> str:
    rows = to_rows([(run.name, run.records) for run in runs])
    columns = list(dict.fromkeys(name for row in rows for name in row))
    # A probe's own column never changes its name.
    first = "xbackend_run" if "xbackend_run" in columns else "run"
    columns = list(dict.fromkeys((first, *columns)))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, columns))
    writer.writerows(map(_field, map(row.get, columns)) for row in rows)
    return text.getvalue()


def _field(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula. Numbers stay numbers."""
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS) else text
