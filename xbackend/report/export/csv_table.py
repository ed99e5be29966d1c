"""Rows as one CSV table."""

import csv
import io
from collections.abc import Mapping, Sequence

from xbackend.report.export.frame import to_rows
from xbackend.report.runs.stored import StoredRun
from xbackend.report.text import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def render_csv(runs: Sequence[StoredRun]) -> str:
    rows = to_rows([(run.name, run.records) for run in runs])
    return csv_text(rows, ["run"])


def csv_text(rows: Sequence[Mapping[str, object]], first: Sequence[str]) -> str:
    """The rows, under a header that starts with the `first` columns."""
    columns = list(dict.fromkeys([*first, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, columns))
    writer.writerows(map(_field, map(row.get, columns)) for row in rows)
    return text.getvalue()


def _field(value: object) -> object:
    """A value as a CSV field. An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(_FORMULA_STARTS) else text
