"""Compare two dumps, two cells or two runs."""

import os
import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from xbackend.api.analyze import intent_of, read_file
from xbackend.api.pages import check_page, save_page, shared_name
from xbackend.api.runs import open_run
from xbackend.api.sweep import Folder
from xbackend.errors import UsageError, unknown_choice
from xbackend.inputs.files import STANDARD_INPUT
from xbackend.inputs.query import Query
from xbackend.isa.instruction import Language
from xbackend.model.code.difference import Change, Comparison, Diff
from xbackend.model.code.kernel import KernelReading
from xbackend.model.given import Arguments, Block, arguments_of, block_of
from xbackend.model.runs.key import matching_cells, short_names
from xbackend.model.runs.record import Record
from xbackend.pipeline.store import DEFAULT_PARENT, Store
from xbackend.report.runs.stored import incompleteness

if TYPE_CHECKING:
    from xbackend.analysis.code import Code

_STAGES = ("sass", "ptx")


@dataclass(frozen=True)
class _Item:
    """A kernel of a dump, or a cell. A baseline and a failed compile have no code."""

    label: str
    # From the strictest way of finding its counterpart to the loosest.
    identities: tuple[Hashable, ...]
    load: Callable[[], "tuple[KernelReading, Code] | None"]
    record: Record | None = None


def diff(
    before: Folder,
    after: Folder,
    *,
    expect: str | None = None,
    kernel: str | None = None,
    arch: str | None = None,
    stage: str = "sass",
    run: Folder = DEFAULT_PARENT,
    block: Block | None = None,
    args: Arguments = (),
    html: Folder | None = None,
) -> Diff:
    """Each side is a file that `analyze` reads, a run, `RUN:CELL`, or a cell of `run`.

    A cell's name may match several, which are then paired like those of whole runs. `stage` says
    whether cells are compared by their SASS or their PTX. `block` and `args` are a launch's, as for
    `analyze`, and hold for both sides. `html` also writes a page to that file.
    """
    if stage not in _STAGES:
        raise unknown_choice("stage", stage, _STAGES)
    if os.fspath(before) == os.fspath(after) == STANDARD_INPUT:
        raise UsageError("only one side can come from standard input")
    check_page(html)
    query = Query(
        intent_of(expect), kernel, arch, keep_code=True, block=block_of(block), arguments=arguments_of(args)
    )
    left, right = (_side(os.fspath(side), query, stage, run) for side in (before, after))
    found = Diff(tuple(_compare(a, b) for a, b in _pairs(left, right)))
    if html is not None:
        from xbackend.report.page import render_diff

        save_page(html, render_diff(shared_name(before), shared_name(after), found))
    return found


def _side(text: str, query: Query, stage: str, default_run: Folder) -> list[_Item]:
    folder, _, cell = text.rpartition(":")
    if Path(text).is_dir():
        return _cells(text, "", query, stage)
    if text != STANDARD_INPUT and not Path(text).exists():
        if folder and Path(folder).is_dir():
            return _cells(folder, cell, query, stage)
        looks_like_a_cell = all(
            part.isidentifier() for part in text.replace("@", ",").split(",")[0].split("/")
        )
        if looks_like_a_cell and Path(default_run).is_dir():
            return _cells(default_run, text, query, stage)
    return list(_kernels(text, query))


def _kernels(file: str, query: Query) -> Iterator[_Item]:
    for found in read_file(file, query):
        reading = found.reading
        plain = reading.demangled.replace("(anonymous namespace)", "").partition("(")[0]
        pair = (reading, found.code) if found.code else None
        identities = ((reading.name, reading.arch), reading.name, plain)
        yield _Item(f"{reading.demangled} {reading.arch or ''}".strip(), identities, lambda pair=pair: pair)  # type: ignore[misc]


def _cells(folder: Folder, pattern: str, query: Query, stage: str) -> list[_Item]:
    run = open_run(folder)
    keys = [record.key for record in run.records]
    if not keys:
        raise UsageError(f"{run.path} holds no finished cell")
    if run.missing:
        warnings.warn(f"{run.path}: {incompleteness(run.missing, run.records)}", stacklevel=2)
    names = dict(zip((key.slug for key in keys), short_names(keys), strict=True))
    wanted = {key.slug for key in matching_cells(f"{pattern},{query.arch or ''}", keys)}

    def item(record: Record) -> _Item:
        key = record.key
        case = (key.probe, key.variant, repr(sorted(key.parameters.items())))
        options = repr(sorted(key.changed_options.items()))
        identities = (
            (*case, key.backend, key.arch, options),
            (*case, key.backend, options),
            (*case, key.arch, options),
            (*case, key.backend, key.arch),
            (*case, key.backend),
            (*case, key.arch),
        )
        return _Item(
            names[key.slug], identities, lambda: _cell_code(Store(run.path), record, query, stage), record
        )

    records = [record for record in run.records if record.key.slug in wanted]
    if query.kernel:
        records = [
            each for each in records if any(query.kernel in artifact.kernel for artifact in each.artifacts)
        ]
        if not records:
            raise UsageError(
                f"no cell of {run.path} has a kernel called {query.kernel!r}; select cells as RUN:CELL"
            )
    return [item(record) for record in records]


def _cell_code(store: Store, record: Record, query: Query, stage: str) -> "tuple[KernelReading, Code] | None":
    """Both sides are analysed afresh, so that a newer analysis is never mistaken for a change."""
    artifact = record.main_artifact
    if artifact is None or stage not in artifact.files:
        return None
    path = store.locate(artifact.files[stage])
    launch = next((each for each in record.launches if each.code_sha256 == artifact.code_sha256), None)
    block = query.block or block_of(launch.block if launch else None)
    found = read_file(path, replace(query, kernel=artifact.kernel, arch=None, block=block))[0]
    verdict = found.reading.verdict or (artifact.verdict if stage == "sass" else artifact.ptx_verdict)
    held = (launch and launch.occupancy) or artifact.occupancy
    reading = replace(found.reading, resources=artifact.resources, verdict=verdict, occupancy=held)
    return (reading, found.code) if found.code else None


def _pairs(left: list[_Item], right: list[_Item]) -> list[tuple[_Item | None, _Item | None]]:
    if len(left) == len(right) == 1:
        return [(left[0], right[0])]
    partner: dict[int, int] = {}
    for level in range(max((len(item.identities) for item in left), default=0)):
        free: dict[Hashable, list[int]] = {}
        for index in sorted(set(range(len(right))) - set(partner.values())):
            free.setdefault(right[index].identities[level], []).append(index)
        for index, item in enumerate(left):
            if index not in partner and free.get(item.identities[level]):
                partner[index] = free[item.identities[level]].pop(0)
        # Looser pairings are for sides that differ throughout, in architecture, backend or options.
        if partner and left[0].record:
            break
    if left and left[0].record is None:
        partner |= _renamed(left, right, partner)
    if not partner:
        raise UsageError(
            f"the two sides ({len(left)} and {len(right)}) have no kernel or cell in common; "
            "select one on each side with --kernel and --arch, or as RUN:CELL"
        )
    added = sorted(set(range(len(right))) - set(partner.values()))
    paired = [(item, right[partner[index]] if index in partner else None) for index, item in enumerate(left)]
    return [*paired, *((None, right[index]) for index in added)]


def _renamed(left: list[_Item], right: list[_Item], partner: dict[int, int]) -> dict[int, int]:
    """A kernel that is gone, with a new one that has the very same code."""
    from xbackend.analysis.diff.align import align

    def mix(reading: KernelReading) -> Hashable:
        return frozenset(reading.shape.opcodes.items())

    added: dict[Hashable, dict[int, Code]] = {}
    for index in sorted(set(range(len(right))) - set(partner.values())):
        if (new := right[index].load()) and new[0].shape.instructions:
            added.setdefault(mix(new[0]), {})[index] = new[1]
    renamed = {}
    for index, item in enumerate(left):
        if index not in partner and (old := item.load()):
            alike = added.get(mix(old[0]), {})
            if (twin := next((each for each in alike if not align(old[1], alike[each])), None)) is not None:
                renamed[index] = twin
                del alike[twin]
    return renamed


def _compare(a: _Item | None, b: _Item | None) -> Comparison:
    from xbackend.analysis.diff.align import align
    from xbackend.analysis.diff.changes import (
        gains_overlap,
        inferred_change,
        kernel_changes,
        overlap_changes,
        record_changes,
    )

    if a is None or b is None:
        presence = Change("presence", "there" if a else "missing", "there" if b else "missing", b is None)
        return Comparison(a.label if a else None, b.label if b else None, (presence,))
    changes = list(record_changes(a.record, b.record)) if a.record and b.record else []
    before, after = a.load(), b.load()
    if before is None or after is None:
        return Comparison(a.label, b.label, tuple(changes))
    if (before[0].shape.language is Language.PTX) != (after[0].shape.language is Language.PTX):
        raise UsageError("one side is PTX and the other SASS; give both at the same stage")
    if not (before[0].verdict and after[0].verdict):
        changes += inferred_change(before[1], before[0].shape, after[1])
    changes += kernel_changes(before[0], after[0], gains_overlap(before[1], after[1]))
    changes += overlap_changes(before[1], after[1])
    return Comparison(a.label, b.label, tuple(changes), align(before[1], after[1]))
