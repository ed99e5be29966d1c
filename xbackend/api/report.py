"""Write reports of stored runs."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from xbackend.api.runs import Run
from xbackend.api.sweep import Folder
from xbackend.errors import UsageError
from xbackend.pipeline.store import Store
from xbackend.report.export.csv_table import render_csv
from xbackend.report.markdown.runs import render_markdown
from xbackend.report.runs.stored import StoredRun
from xbackend.toolchain.outputs import checked_target, write_target

STANDARD_OUTPUT = "-"
_DEFAULT_NAMES = {"html": "report.html", "markdown": "report.md", "csv": "report.csv"}


def write_report(
    runs: Folder | Sequence[Folder],
    *,
    html: Folder | None = None,
    markdown: Folder | None = None,
    csv: Folder | None = None,
) -> dict[str, Path]:
    """Report on one run or several, from the records alone. Returns each file written, by its format.

    `-` is standard output. With no file named, all three go into the first run's folder.
    """
    folders = [runs] if isinstance(runs, str | os.PathLike) else list(runs)
    targets = targets_of(html, markdown, csv) or default_targets(folders)
    checked_places(targets)
    return write_runs(stored_runs(folders), targets)


def targets_of(html: Folder | None, markdown: Folder | None, csv: Folder | None) -> dict[str, str]:
    given = zip(_DEFAULT_NAMES, (html, markdown, csv), strict=True)
    return {kind: os.fspath(target) for kind, target in given if target is not None}


def default_targets(folders: Sequence[Folder]) -> dict[str, str]:
    roots = [Store.open(Path(folder)).root for folder in folders[:1]]
    return {kind: str(root / name) for root in roots for kind, name in _DEFAULT_NAMES.items()}


def stored_runs(folders: Sequence[Folder]) -> list[StoredRun]:
    if not folders:
        raise UsageError("name at least one run to report on")
    runs: dict[Path, StoredRun] = {}
    for folder in folders:
        store = Store.open(Path(folder))
        if (root := store.root.resolve()) in runs:
            continue
        records, damage = (folder.records, ()) if isinstance(folder, Run) else store.records_and_damage()
        if not records:
            what = "only damaged records" if damage else "no finished cell"
            raise UsageError(f"{store.root} holds {what}; run it again")
        namesakes = sum(other.name == root.name for other in runs)
        name = f"{root.name} ({namesakes + 1})" if namesakes else root.name
        missing = folder.missing if isinstance(folder, Run) else store.missing(records)
        runs[root] = StoredRun(name, tuple(records), store.text_if_kept, tuple(damage), missing)
    return list(runs.values())


def checked_places(targets: Mapping[str, str]) -> dict[str, Path | None]:
    """Each format's file, or None for standard output."""
    places = {
        kind: None if target == STANDARD_OUTPUT else checked_target(target)
        for kind, target in targets.items()
    }
    if len(set(places.values())) < len(places):
        raise UsageError("two formats would go to the same place; give each its own file")
    return places


def write_runs(runs: Sequence[StoredRun], targets: Mapping[str, str]) -> dict[str, Path]:
    """Nothing is written until every path is checked and every text is made."""
    places = checked_places(targets)
    texts = {kind: _render(kind, runs) for kind in targets}
    for kind, path in places.items():
        if path is None:
            _print(texts[kind])
        else:
            write_target(targets[kind], texts[kind])
    return {kind: Path(targets[kind]) for kind, path in places.items() if path}


def _print(text: str) -> None:
    """In UTF-8 like the files, whatever the locale."""
    if stream := getattr(sys.stdout, "buffer", None):
        sys.stdout.flush()
        stream.write(text.encode())
        stream.flush()
    else:
        sys.stdout.write(text)


def _render(kind: str, runs: Sequence[StoredRun]) -> str:
    if kind == "html":
        from xbackend.report.page import render_runs

        return render_runs(runs)
    return render_csv(runs) if kind == "csv" else render_markdown(runs)
