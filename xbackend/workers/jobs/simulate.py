"""In a compile worker: verify one cell in the simulator, at a small size."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from xbackend.errors import ToolError, Unsupported, WrongResult
from xbackend.frontends.base import FIRST_VARIABLES, Request, probe_compiler
from xbackend.frontends.failures import failure_from
from xbackend.judge.simulated_bench import Faulted, SimulatedBench
from xbackend.model import codec
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import Kernel, LaunchFacts
from xbackend.model.launch import Launch, TensorMap
from xbackend.model.runs.key import digest
from xbackend.model.runs.record import Failure, Outcome, Status, Verification
from xbackend.simulating.hazards import dynamic_shared_bytes
from xbackend.suite.loader import Suite
from xbackend.suite.small import small_parameters
from xbackend.toolchain.cache import Entry, Provenance, holding
from xbackend.toolchain.uses import Surroundings
from xbackend.workers.jobs.compile import compile_cell
from xbackend.workers.jobs.reads import watched_reads
from xbackend.workers.messages import VERIFICATION_FILE, Built, CompileJob, SimulateJob


def simulate_cell(job: SimulateJob) -> Built | Failure:
    """A cache entry that holds the cell's Verification. A Failure says why there is none."""

    def make(suite: Suite, folder: Path) -> tuple[()]:
        try:
            verification = _verification(job, suite)
        except Unsupported as error:
            verification = Verification(Outcome.NOT_SIMULATED, cause=str(error))
        (folder / VERIFICATION_FILE).write_text(codec.dumps(verification), encoding="utf-8")
        return ()

    return cached_result(job, make)


def cached_result(job: SimulateJob, make: Callable[[Suite, Path], tuple[Kernel, ...]]) -> Built | Failure:
    """The job's cache entry. If there is none, `make` fills its folder, and what that reads is noted."""
    suite, reads, provenance = Suite(job.suite), watched_reads(), Provenance()

    def make_watched(folder: Path) -> tuple[Kernel, ...]:
        nonlocal provenance
        started_ns = time.time_ns()
        kernels = make(suite, folder)
        uses = reads.uses(suite.root, suite.files(job.key), (), started_ns)
        provenance = Provenance(uses, Surroundings(FIRST_VARIABLES, reads.import_path).state_of(uses))
        return kernels

    try:
        holds = holding(suite.root, Surroundings(FIRST_VARIABLES, reads.import_path))
        return Built(*job.cache.build(job.build_key, make_watched, holds, lambda: provenance))
    except (Exception, SystemExit) as error:
        return failure_from(error, Status.LAUNCH_ERROR)


def _verification(job: SimulateJob, suite: Suite) -> Verification:
    """Try the analysed code first. If that fails, its size may be compiled in, so it is built again."""
    probe, key = suite.probe(job.key.probe), job.key
    small = replace(key, parameters=small_parameters(probe, key))
    build_job = CompileJob(job.suite, key, job.cache, job.compile_key, job.ptxas)
    analysed, launch = _built(build_job), suite.launch(small)
    bench = SimulatedBench(probe, small)
    lowered = {name: value for name, value in small.parameters.items() if value != key.parameters[name]}

    def judged(entry: Entry) -> Verification:
        folder = job.cache.root / entry.folder
        request = Request(launch, key.arch, suite.kernel_source(key.backend, key.probe), folder, key.options)
        bench.listings = listings_of(entry.artifacts, folder)
        found = _judged(bench, request, [stored_build(each, folder) for each in entry.artifacts])
        # A failure may have ended the check before every candidate had run.
        is_analysed = bench.executed <= _hashes(analysed) and (
            bench.executed == _hashes(analysed) or not found.check
        )
        return replace(found, lowered=lowered, is_analysed_code=is_analysed)

    if small == key or hasattr(probe_compiler(key.backend), "simulated_calls"):
        return judged(analysed)
    first = judged(analysed) if _may_share_code(launch, suite.launch(key)) else None
    if first and first.outcome is Outcome.VERIFIED:
        return first
    small_key = digest(job.compile_key, probe.code_parameters(small.parameters))
    rebuilt = _built(replace(build_job, key=small, build_key=small_key, ptxas=None))
    return first if first and _hashes(rebuilt) == _hashes(analysed) else judged(rebuilt)


def _hashes(entry: Entry) -> set[str | None]:
    return {each.code_sha256 for each in entry.artifacts}


def _may_share_code(one: Launch, other: Launch) -> bool:
    def compiled_in(launch: Launch) -> tuple[object, ...]:
        # A kernel object may be made anew for each launch, and still give the same code.
        name = launch.kernel if isinstance(launch.kernel, str) else getattr(launch.kernel, "__name__", None)
        kinds = [(type(each), each.dtype, len(getattr(each, "shape", ()))) for each in launch.args]
        boxes = [(each.box, each.swizzle_bytes) for each in launch.args if isinstance(each, TensorMap)]
        sizes = launch.block_dimensions, launch.cluster_dimensions, launch.shared_bytes
        return name, kinds, boxes, sizes, launch.constants

    return compiled_in(one) == compiled_in(other)


def _built(job: CompileJob) -> Entry:
    if isinstance(outcome := compile_cell(job), Failure):
        raise ToolError(f"it cannot be built at its small size: {outcome.cause}")
    return outcome.entry


def listings_of(kernels: Sequence[Kernel], folder: Path) -> dict[str | None, str]:
    return {each.code_sha256: (folder / each.files["sass"]).read_text(encoding="utf-8") for each in kernels}


def stored_build(kernel: Kernel, folder: Path) -> Build:
    cubin, launch = (folder / kernel.files["cubin"]).read_bytes(), kernel.launch or LaunchFacts()
    shared = dynamic_shared_bytes(kernel, cubin)
    return Build(kernel.name, cubin, launch=launch, dynamic_shared_bytes=shared, config=kernel.config)


def _judged(bench: SimulatedBench, request: Request, builds: Sequence[Build]) -> Verification:
    try:
        return Verification(Outcome.VERIFIED, check=bench.check(request, builds))
    except WrongResult as error:
        return Verification(Outcome.WRONG, cause=str(error), failed_check=str(error.check))
    except Faulted as error:
        return Verification(Outcome.FAULT, cause=str(error), faults=error.faults)
