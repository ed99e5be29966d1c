"""Run cells: compile all, verify and time each group of rivals or else simulate each cell, and predict."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from xbackend.errors import ToolError
from xbackend.model.card import Card
from xbackend.model.code.kernel import Kernel
from xbackend.model.options import missing_switch
from xbackend.model.runs.key import CellKey, digest
from xbackend.model.runs.record import Failure, Outcome, Record, Status, Verification
from xbackend.pipeline.outcomes import completed, failed, simulated
from xbackend.pipeline.predictions import NOT_YET, card_for, predicted
from xbackend.pipeline.resuming import WORTH_RETRYING, finished, lacks_simulation
from xbackend.pipeline.store import Store, now
from xbackend.suite.loader import Suite
from xbackend.suite.probe import Named
from xbackend.toolchain.cache import Cache, Entry
from xbackend.workers.jobs.build_key import BuildKeys
from xbackend.workers.messages import Built, CompileJob, Counters, MeasureJob, PredictJob, SimulateJob
from xbackend.workers.sites import Measure, Site

# Told the phase (compile, simulate, measure or predict), the cells done and due in it, and the latest record.
Progress = Callable[[str, int, int, Record], None]
_BUILD_DIGITS = 16


@dataclass(frozen=True)
class Setup:
    suite: Suite
    store: Store
    cache: Cache
    progress: Progress | None = None
    # The assembler of the control, if one was asked for.
    ptxas: Path | None = None
    ncu: bool = False
    resume: bool = False
    # Whether to verify, in the simulator, the cells that no GPU launches.
    simulate: bool = False
    # Whether to predict the time of each verified cell, and the cards that the user named for that.
    predict: bool = False
    cards: Sequence[Card] = ()
    # The slugs of the only cells to simulate and predict, if not all.
    simulated_cells: Collection[str] | None = None

    def covers(self, key: CellKey) -> bool:
        return self.simulated_cells is None or key.slug in self.simulated_cells


def execute(setup: Setup, sites: Sequence[Site], keys: Sequence[CellKey]) -> list[Record]:
    """Run the cells, and store each record once it is known. Sites take turns: they may share a GPU."""
    order = {key.slug: index for index, key in enumerate(keys)}
    stored = setup.store.records() if setup.resume else []
    setup.store.start(keys)
    records: dict[str, Record] = {}
    for site in sites:
        own = [key for key in keys if key.environment == site.environment.name]
        with ExitStack() as compilers:
            records |= _Run(setup, site, order, compilers).complete(own, stored)
    return [records[key.slug] for key in keys]


class _Run:
    def __init__(self, setup: Setup, site: Site, order: Mapping[str, int], compilers: ExitStack) -> None:
        self._setup, self._site, self._order = setup, site, order
        self._compilers, self._run_jobs = compilers, compilers.enter_context(site.compiling())
        self._device = site.environment.device
        self._build_keys = BuildKeys(setup.suite, site.environment, setup.ptxas)
        self._outcomes: dict[str, Built | Failure] = {}
        self._entries: dict[str, Entry] = {}
        self._records: dict[str, Record] = {}

    def complete(self, keys: Sequence[CellKey], stored: Sequence[Record]) -> dict[str, Record]:
        kept = finished(keys, self._restored(keys, stored), self._build_hash, self._setup.ncu)
        kept = {slug: record for slug, record in kept.items() if not self._is_simulated(record)}
        for slug, record in kept.items():
            # The sweep may have grown since.
            if record.order != self._order[slug]:
                kept[slug] = replace(record, order=self._order[slug])
                self._setup.store.save(kept[slug])
        keys = [key for key in keys if key.slug not in kept]
        launched = [key for key in keys if self._device and key.arch == self._device.arch]
        with ExitStack() as stack:
            backends = list(dict.fromkeys(key.backend for key in launched))
            measure = stack.enter_context(self._site.timing(backends)) if launched else None
            self._compile(keys)
            self._simulate([key for key in keys if self._is_simulated(self._records[key.slug])])
            if not self._setup.predict:
                self._compilers.close()
            if measure:
                self._measure(measure, launched)
        # After the timer, whose host times busy cores would disturb.
        if self._setup.predict:
            self._predict(kept)
            self._compilers.close()
        if self._setup.ncu:
            self._profile()
        return kept | self._records

    def _restored(self, keys: Sequence[CellKey], stored: Sequence[Record]) -> list[Record]:
        """The stored records whose cache key is unchanged, with any lost files put back.

        `finished` then checks that their builds read the same files and gave the same code.
        """
        planned, store = {key.slug: key for key in keys}, self._setup.store
        alike = {
            record.key.slug: record
            for record in stored
            if record.key.slug in planned
            and record.build.startswith(self._build_keys.of(planned[record.key.slug])[:_BUILD_DIGITS])
            and record.status not in WORTH_RETRYING
        }
        for key, outcome in self._built([planned[slug] for slug in alike]):
            if not store.is_whole(alike[key.slug]):
                self._store_files(key, outcome)
        return [record for record in alike.values() if store.is_whole(record)]

    def _build_hash(self, key: CellKey) -> str:
        """The value of `Record.build`: a hash of the cache key, then one of what the build read and made."""
        outcome = self._outcomes[build_key := self._build_keys.of(key)]
        result = (
            digest(outcome.status, outcome.cause)
            if isinstance(outcome, Failure)
            else digest(
                outcome.entry.provenance.state, [each.code_sha256 for each in outcome.entry.artifacts]
            )
        )
        return build_key[:_BUILD_DIGITS] + result[:_BUILD_DIGITS]

    def _built(self, keys: Sequence[CellKey]) -> Generator[tuple[CellKey, Built | Failure], None, None]:
        """Yield each cell with its build, as soon as that is ready.

        Cells with one cache key share a build.
        """
        setup = self._setup
        sharing: dict[str, list[CellKey]] = {}
        for key in keys:
            sharing.setdefault(self._build_keys.of(key), []).append(key)
        jobs = []
        for build_key, (key, *_) in sharing.items():
            if lacking := missing_switch(key.backend, key.options):
                self._outcomes[build_key] = Failure(Status.UNSUPPORTED, lacking)
            if build_key in self._outcomes:
                yield from ((each, self._outcomes[build_key]) for each in sharing[build_key])
            else:
                jobs.append(CompileJob(setup.suite.root, key, setup.cache, build_key, setup.ptxas))
        with closing(self._run_jobs(jobs)) as outcomes:
            for job, outcome in outcomes:
                self._outcomes[job.build_key] = outcome
                yield from ((each, outcome) for each in sharing[job.build_key])

    def _compile(self, keys: Sequence[CellKey]) -> None:
        with closing(self._built(keys)) as built:
            for key, outcome in built:
                record = self._record_build(key, outcome)
                self._report_progress("compile", len(self._records), len(keys), record)

    def _store_files(
        self, key: CellKey, outcome: Built | Failure
    ) -> tuple[tuple[str, ...], tuple[Kernel, ...]]:
        """Copy the cell's sources and code into the run. Returns the sources' names and the kernels."""
        setup = self._setup
        if isinstance(outcome, Failure):
            return tuple(map(setup.store.keep_source, setup.suite.sources(key))), ()
        entry, folder = outcome.entry, setup.cache.root / outcome.entry.folder
        return (
            tuple(setup.store.keep_source(folder / name) for name in entry.provenance.sources),
            tuple(setup.store.keep_artifact(each, folder, key) for each in entry.artifacts),
        )

    def _record_build(self, key: CellKey, outcome: Built | Failure) -> Record:
        setup = self._setup
        probe = setup.suite.probe(key.probe)
        sources, artifacts = self._store_files(key, outcome)
        record = Record(
            key=key,
            status=Status.COMPILED,
            created=now(),
            versions=self._site.environment.versions,
            order=self._order[key.slug],
            device=self._device,
            sources=sources,
            artifacts=artifacts,
            work=probe.work(Named(key.parameters)),
            ranked=probe.variant_of(key).ranked and not key.options.get("debug"),
            build=self._build_hash(key),
            suite=setup.suite.name,
        )
        if isinstance(outcome, Failure):
            record = failed(record, outcome)
        else:
            self._entries[key.slug] = outcome.entry
            pending = Verification(Outcome.PENDING) if self._is_simulated(record) else None
            why = NOT_YET if setup.predict and setup.covers(key) else ""
            record = replace(
                record,
                cached=outcome.cached,
                simulated=pending,
                why_no_prediction=why,
                effort=outcome.entry.provenance.effort,
            )
        self._records[key.slug] = record
        # An earlier measurement in the same folder stays until the new one is there.
        if not (record.status is Status.COMPILED and record.is_launchable and setup.store.has(key)):
            setup.store.save(record)
        return record

    def _is_simulated(self, record: Record) -> bool:
        return self._setup.simulate and self._setup.covers(record.key) and lacks_simulation(record)

    def _simulate(self, keys: Sequence[CellKey]) -> None:
        setup, jobs = self._setup, []
        for key in keys:
            compile_key = self._build_keys.of(key)
            own_key = digest("simulated", compile_key, self._build_hash(key), key.parameters)
            jobs.append(
                SimulateJob(setup.suite.root, key, setup.cache, own_key, setup.ptxas, compile_key=compile_key)
            )
        with closing(self._run_jobs(jobs)) as outcomes:
            for done, (job, outcome) in enumerate(outcomes, 1):
                record = self._records[job.key.slug] = simulated(
                    self._records[job.key.slug], outcome, setup.cache
                )
                setup.store.save(record)
                self._report_progress("simulate", done, len(jobs), record)

    def _predict(self, kept: dict[str, Record]) -> None:
        """Add the predictions, to kept records too: the card may be another than last time."""
        setup, jobs = self._setup, []

        def update(record: Record) -> bool:
            records = kept if record.key.slug in kept else self._records
            if is_new := record != records[record.key.slug]:
                records[record.key.slug] = record
                setup.store.save(record)
            return is_new

        due = {slug: each for slug, each in (kept | self._records).items() if setup.covers(each.key)}
        for record in sorted(due.values(), key=lambda each: each.order):
            key, card = record.key, card_for(record, setup.cards)
            if isinstance(card, str):
                update(replace(record, why_no_prediction=card))
                continue
            compile_key = self._build_keys.of(key)
            own_key = digest("predicted", compile_key, self._build_hash(key), key.parameters, card)
            jobs.append(
                PredictJob(
                    setup.suite.root,
                    key,
                    setup.cache,
                    own_key,
                    setup.ptxas,
                    compile_key=compile_key,
                    card=card,
                )
            )
        with closing(self._run_jobs(jobs)) as outcomes:
            for done, (job, outcome) in enumerate(outcomes, 1):
                built = self._outcomes[self._build_keys.of(job.key)]
                assert isinstance(built, Built)
                record = predicted(due[job.key.slug], outcome, built.entry.artifacts, setup.cache)
                if update(record):
                    self._report_progress("predict", done, len(jobs), record)

    def _measure(self, measure: Measure, keys: Sequence[CellKey]) -> None:
        setup = self._setup
        jobs = self._jobs(keys)
        done, due = 0, sum(len(job.cells) for job in jobs)
        for outcomes in measure(jobs):
            pending = ((self._records[key.slug], outcome) for key, outcome in outcomes)
            for record in completed(
                pending, setup.store, setup.cache, lambda key: setup.suite.probe(key.probe).intent_of(key)
            ):
                self._records[record.key.slug] = record
                setup.store.save(record)
                done += 1
                self._report_progress("measure", done, due, record)

    def _jobs(self, keys: Sequence[CellKey]) -> list[MeasureJob]:
        groups: dict[str, list[tuple[CellKey, Entry]]] = {}
        for key in keys:
            if key.slug in self._entries:
                groups.setdefault(key.rivalry, []).append((key, self._entries[key.slug]))
        return [
            MeasureJob(self._setup.suite.root, self._setup.cache, self._device, tuple(cells))
            for cells in groups.values()
            if self._device
        ]

    def _profile(self) -> None:
        """Add Nsight Compute's counters to the verified cells. Missing counters fail no cell."""
        verified = [record for record in self._records.values() if record.status is Status.OK]
        found = Counters({}, "no cell was launched")
        try:
            found = self._site.profile(self._jobs([each.key for each in verified])) if verified else found
        except ToolError as error:
            found = Counters({}, str(error))
        for record in verified or list(self._records.values()):
            own = tuple(found.profiles.get(record.key.slug, ()))
            self._records[record.key.slug] = replace(
                record, profiles=own, why_no_profile="" if own else found.why_missing
            )
            self._setup.store.save(self._records[record.key.slug])

    def _report_progress(self, phase: str, done: int, due: int, record: Record) -> None:
        if self._setup.progress is not None:
            self._setup.progress(phase, done, due, record)
