"""Make runs, and read them back."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType

from xbackend.api.machine import gpu_if_any, require_linux
from xbackend.errors import UsageError, unknown_choice
from xbackend.model.key import Value, digest, select_cell
from xbackend.model.record import STAGES, Record
from xbackend.report.display import Displayed
from xbackend.report.frame import to_frame
from xbackend.report.run_tables import render_run
from xbackend.runner.execute import Setup, execute
from xbackend.runner.plan import Selection, plan
from xbackend.runner.store import Store
from xbackend.suite.loader import Suite
from xbackend.toolchain.cache import Cache, cache_root
from xbackend.toolchain.cores import usable_cores
from xbackend.toolchain.tools import checked_ptxas
from xbackend.toolchain.versions import versions

if TYPE_CHECKING:
    import pandas

Folder = str | os.PathLike[str]
Names = str | Sequence[str]
DEFAULT_TIMEOUT = 20.0
_BYTES_FOR_EACH_WORKER = 3 << 29


@dataclass(frozen=True, repr=False)
class Run(Displayed):
    """Records, and the folder that holds them. It can stand wherever that folder's path can."""

    path: Path
    records: tuple[Record, ...]

    @property
    def failed(self) -> tuple[Record, ...]:
        return tuple(record for record in self.records if record.status.failed)

    def cell(self, name: str) -> Record:
        """`gelu/numba/naive@sm_90,dtype=float16`, or as much of that as it takes to name one cell."""
        if not self.records:
            raise UsageError(f"{self.path} holds no finished cell")
        key = select_cell(name, [record.key for record in self.records])
        return next(record for record in self.records if record.key == key)

    def renderables(self) -> Iterable[RenderableType]:
        return render_run(self.records)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {len(self.records)} cells, {len(self.failed)} failed)"


def run(
    probes: Names = (),
    *,
    backends: Names = (),
    variants: Names = (),
    archs: Names = (),
    settings: Mapping[str, Value | Iterable[Value]] | None = None,
    suite: Folder | None = None,
    out: Folder | None = None,
    gpu: bool = True,
    ptxas: Folder | None = None,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    progress: Callable[[str, int, int, Record], None] | None = None,
    ncu: bool = False,
) -> Run:
    """Compile, capture and grade each cell; with a GPU, also verify and time it.

    A cell that fails is a record with its cause, not an exception. `timeout` is the seconds that one
    launch may take. `progress` is told the phase, the cells done and due in it, and the latest record.
    `ptxas` also assembles each cell's PTX with that one program, as a control that is graded and not timed.
    `ncu` also reads each cell's hardware counters with Nsight Compute, after all timing.
    """
    require_linux()
    if (jobs is not None and jobs < 1) or not 0 < timeout <= 1e6:
        raise UsageError("jobs must be at least 1, and timeout a positive number of seconds up to a million")
    opened = Suite.open(None if suite is None else Path(suite))
    assembler = None if ptxas is None else checked_ptxas(os.fspath(ptxas))
    device = gpu_if_any() if gpu else None
    found = versions()
    axes = {name: [v] if isinstance(v, Value) else list(v) for name, v in (settings or {}).items()}
    selection = Selection(names(probes), names(backends), names(variants), names(archs), axes)
    keys = plan(opened, selection, device, environment=digest(found, device)[:8])
    cache = Cache(cache_root())
    cache.check_writable()
    store = Store.create(None if out is None else Path(out))
    setup = Setup(
        opened, store, cache, found, device, jobs or _default_jobs(), timeout, progress, assembler, ncu
    )
    return Run(store.root, tuple(execute(setup, keys)))


def names(given: Names) -> list[str]:
    """Each item may itself be a list with commas."""
    items = [given] if isinstance(given, str) else given
    return list(dict.fromkeys(name.strip() for item in items for name in item.split(",") if name.strip()))


def _default_jobs() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(usable_cores(), max(2, memory // _BYTES_FOR_EACH_WORKER))


def open_run(run: Folder) -> Run:
    """A stored run. A folder of runs, such as results/raw, stands for its newest."""
    if isinstance(run, Run):
        return run
    store = Store.open(Path(run))
    return Run(store.root, tuple(store.records()))


def load(run: Folder) -> "pandas.DataFrame":
    """One row for each cell."""
    return to_frame(open_run(run).records)


def show(run: Folder, cell: str, stage: str = "sass") -> str:
    """One stage of a cell's code: source, generated, ir, ptx, sass, or control for the SASS of `ptxas`."""
    if stage not in STAGES:
        raise unknown_choice("stage", stage, STAGES)
    opened = open_run(run)
    record, store = opened.cell(cell), Store(opened.path)
    if stage == "source" and record.sources:
        first, *included = record.sources
        marks = {name: "#" if name.endswith(".py") else "//" for name in included}
        rest = (
            f"\n{mark} ---- {Path(name).name} ----\n{store.read_text(name)}" for name, mark in marks.items()
        )
        return store.read_text(first) + "".join(rest)
    files = [artifact.files[stage] for artifact in record.artifacts if stage in artifact.files]
    if not files:
        kept = [each for each in STAGES if any(each in artifact.files for artifact in record.artifacts)]
        why = f" ({record.status}: {record.cause})" if record.cause else ""
        there = ", ".join(["source"] * bool(record.sources) + kept) or "no code"
        raise UsageError(f"{record.key.name} has no {stage}{why}; it has: {there}")
    return "\n".join(map(store.read_text, files))
