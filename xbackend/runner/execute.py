"""Run cells: compile them all, then verify and time each group of rivals."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from xbackend.errors import ToolError
from xbackend.model.key import CellKey
from xbackend.model.record import Device, Failure, Record, Status
from xbackend.runner.build_key import BuildKeys
from xbackend.runner.compile_pool import compile_all
from xbackend.runner.gpu import Gpu
from xbackend.runner.messages import Compiled, CompileJob, MeasureJob
from xbackend.runner.outcomes import completed, failed
from xbackend.runner.store import Store, now
from xbackend.runner.worker import Worker
from xbackend.suite.loader import Suite
from xbackend.suite.probe import Named
from xbackend.toolchain.cache import Cache, Entry

# Told the phase ("compile" or "measure"), the cells done and due in it, and the latest record.
Progress = Callable[[str, int, int, Record], None]


@dataclass(frozen=True)
class Setup:
    suite: Suite
    store: Store
    cache: Cache
    versions: Mapping[str, str]
    device: Device | None
    workers: int
    kernel_seconds: float
    progress: Progress | None = None
    # The assembler of the control, if one was asked for.
    ptxas: Path | None = None
    ncu: bool = False


def execute(setup: Setup, keys: Sequence[CellKey]) -> list[Record]:
    """Each record is stored as soon as it is known."""
    run = _Run(setup, keys)
    launched = [key for key in keys if setup.device and key.arch == setup.device.arch]
    with ExitStack() as stack:
        gpu = None
        if launched:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="xbackend-")))
            gpu = Gpu(lambda: Worker(setup.cache.root, {}, scratch), setup.kernel_seconds)
            stack.callback(gpu.stop)
            gpu.warm_up(list(dict.fromkeys(key.backend for key in launched)))
        run.compile()
        if gpu and setup.device:
            run.measure(gpu, setup.device, launched)
    if setup.ncu:
        run.profile()
    return [run.records[key.slug] for key in keys]


class _Run:
    def __init__(self, setup: Setup, keys: Sequence[CellKey]) -> None:
        self._setup, self._keys = setup, keys
        self._build_keys = BuildKeys(setup.suite, setup.versions, setup.ptxas)
        self._order = {key.slug: index for index, key in enumerate(keys)}
        self._entries: dict[str, Entry] = {}
        self.records: dict[str, Record] = {}

    def compile(self) -> None:
        setup = self._setup
        sharing: dict[str, list[CellKey]] = {}
        for key in self._keys:
            sharing.setdefault(self._build_keys.of(key), []).append(key)
        jobs = []
        for build_key, keys in sharing.items():
            if entry := setup.cache.lookup(build_key):
                self._record_build(keys, Compiled(entry, cached=True))
            else:
                jobs.append(CompileJob(setup.suite.root, keys[0], setup.cache, build_key, setup.ptxas))
        with closing(compile_all(jobs, setup.workers)) as outcomes:
            for job, outcome in outcomes:
                self._record_build(sharing[job.build_key], outcome)

    def _record_build(self, keys: Sequence[CellKey], outcome: Compiled | Failure) -> None:
        setup = self._setup
        for key in keys:
            probe = setup.suite.probe(key.probe)
            will_launch = setup.device is not None and key.arch == setup.device.arch
            record = Record(
                key=key,
                status=Status.COMPILED,
                created=now(),
                versions=setup.versions,
                order=self._order[key.slug],
                device=setup.device,
                sources=tuple(map(setup.store.keep_source, self._build_keys.sources(key))),
                work=probe.work(Named(key.parameters)),
                ranked=probe.variant_of(key).ranked,
            )
            if isinstance(outcome, Failure):
                record, will_launch = failed(record, outcome), False
            else:
                self._entries[key.slug] = outcome.entry
                folder = setup.cache.root / outcome.entry.folder
                artifacts = tuple(
                    setup.store.keep_artifact(each, folder, key) for each in outcome.entry.artifacts
                )
                record = replace(record, artifacts=artifacts, cached=outcome.cached)
            self.records[key.slug] = record
            # An earlier measurement in the same folder stays until the new one is there.
            if not (will_launch and setup.store.has(key)):
                setup.store.save(record)
            self._tell("compile", len(self.records), len(self._keys), record)

    def measure(self, gpu: Gpu, device: Device, keys: Sequence[CellKey]) -> None:
        setup = self._setup
        jobs = self._jobs(device, keys)
        done, due = 0, sum(len(job.cells) for job in jobs)
        for job in jobs:
            probe = setup.suite.probe(job.cells[0][0].probe)
            intent = probe.intent(Named(probe.code_parameters(job.cells[0][0].parameters)))
            pending = ((self.records[key.slug], outcome) for key, outcome in gpu.measure(job))
            for record in completed(pending, setup.store, setup.cache, intent):
                self.records[record.key.slug] = record
                setup.store.save(record)
                done += 1
                self._tell("measure", done, due, record)

    def _jobs(self, device: Device, keys: Sequence[CellKey]) -> list[MeasureJob]:
        groups: dict[str, list[tuple[CellKey, Entry]]] = {}
        for key in keys:
            if key.slug in self._entries:
                groups.setdefault(key.rivalry, []).append((key, self._entries[key.slug]))
        return [
            MeasureJob(self._setup.suite.root, self._setup.cache, device, tuple(cells))
            for cells in groups.values()
        ]

    def profile(self) -> None:
        """Missing counters fail no cell."""
        from xbackend.runner.profiler import profile_cells

        device = self._setup.device
        verified = [record.key for record in self.records.values() if record.status is Status.OK]
        try:
            if not (device and verified):
                raise ToolError("no cell was launched")
            profiles, why = profile_cells(self._jobs(device, verified)), "Nsight Compute saw no kernel of it"
        except ToolError as error:
            profiles, why = {}, str(error)
        for key in verified or self._keys:
            own = tuple(profiles.get(key.slug, ()))
            self.records[key.slug] = replace(
                self.records[key.slug], profiles=own, why_no_profile="" if own else why
            )
            self._setup.store.save(self.records[key.slug])

    def _tell(self, phase: str, done: int, due: int, record: Record) -> None:
        if self._setup.progress is not None:
            self._setup.progress(phase, done, due, record)
