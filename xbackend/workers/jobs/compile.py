"""In a worker: compile and analyse one cell, and note which files and variables the build read."""

import inspect
import os
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from xbackend.errors import Unsupported
from xbackend.frontends.base import FIRST_VARIABLES, Request, probe_compiler
from xbackend.frontends.failures import failure_from
from xbackend.inputs.builds import capture
from xbackend.inputs.text import decoded
from xbackend.isa.cubin import line_table
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import Kernel
from xbackend.model.frontend import is_frontend
from xbackend.model.launch import Launch, PerSM
from xbackend.model.runs.key import CellKey
from xbackend.model.runs.record import Failure, Status
from xbackend.simulating.hazards import with_counted_hazards
from xbackend.suite.loader import Suite
from xbackend.toolchain.cache import Provenance, holding
from xbackend.toolchain.user_code import is_users
from xbackend.toolchain.uses import Surroundings
from xbackend.workers.jobs.effort import effort_of, processor_seconds, python_function
from xbackend.workers.jobs.reads import watched_reads
from xbackend.workers.messages import Built, CompileJob


def compile_cell(job: CompileJob) -> Built | Failure:
    suite, key, reads = Suite(job.suite), job.key, watched_reads()
    provenance = Provenance()

    def surroundings() -> Surroundings:
        return Surroundings(FIRST_VARIABLES, reads.import_path)

    def make(folder: Path) -> tuple[Kernel, ...]:
        nonlocal provenance
        started_ns = time.time_ns()
        backend, probe = probe_compiler(key.backend), suite.probe(key.probe)
        source = suite.kernel_source(key.backend, key.probe)
        request = Request(suite.launch(key), key.arch, source, folder, key.options)
        started_s = processor_seconds()
        builds = backend.compile(request)
        compile_s = processor_seconds() - started_s
        intent = probe.intent_of(key)
        artifacts = tuple(
            capture(
                _with_launch(build, request.launch) if is_frontend(key.backend) else build,
                intent,
                key.backend,
                key.arch,
                folder / f"kernel-{number}",
                job.cache,
                job.ptxas,
            )
            for number, build in enumerate(builds)
        )
        artifacts = tuple(
            with_counted_hazards(
                each, build.cubin, (folder / each.files["sass"]).read_text("utf-8"), job.cache
            )
            for each, build in zip(artifacts, builds, strict=True)
        )
        used = max((each.resources.registers or 0 for each in artifacts), default=0)
        if used > int(key.changed_options.get("max_registers", used)):
            raise Unsupported(f"the kernel's own launch bounds override the cap; it has {used} registers")
        uses = reads.uses(suite.root, suite.files(key), (*request.read, *request.sought), started_ns)
        sources = (*_own_files(suite, key, request), *_code_files(suite, request, builds, uses.files))
        effort = effort_of(
            key.backend, request.launch, builds, (*sources, *_helpers(suite, uses.files)), compile_s
        )
        provenance = Provenance(uses, surroundings().state_of(uses), _copy_sources(sources, folder), effort)
        return artifacts

    try:
        holds = holding(suite.root, surroundings())
        return Built(*job.cache.build(job.build_key, make, holds, lambda: provenance))
    except Exception as error:
        return failure_from(error, Status.COMPILE_ERROR)


def _with_launch(build: Build, launch: Launch) -> Build:
    """The build with the variant's grid, and its block unless the compiler chose one."""
    # The size of a PerSM grid is known only on a GPU.
    grid = () if isinstance(launch.grid, PerSM) else launch.grid_dimensions(multiprocessors=0)
    facts = replace(build.launch, grid=grid, block=build.launch.block or launch.block_dimensions)
    return replace(build, launch=facts)


def _own_files(suite: Suite, key: CellKey, request: Request) -> list[Path]:
    """The variant's own files. A kernel that is a Python object has nothing in the backend's C++ file."""
    if isinstance(request.launch.kernel, str):
        return suite.sources(key)
    return [suite.declaration(key.backend, key.probe)]


def _code_files(suite: Suite, request: Request, builds: Sequence[Build], used: Sequence[str]) -> list[Path]:
    """The user's files that the kernel's lines come from. Runs are shared, so nothing else is kept."""
    tables = b"\0".join(line_table(build.cubin) for build in builds)
    home = _defining_file(request.launch.kernel)

    def is_code(path: Path) -> bool:
        if path.resolve().is_relative_to(suite.root) and (path in request.read or path == home):
            return True
        name = rb"[\0/]" + re.escape(os.fsencode(path.name)) + rb"\0"
        return (path.resolve().is_relative_to(suite.root) or is_users(str(path))) and bool(
            re.search(name, tables)
        )

    modules = (Path(file) for file in used if file.endswith(".py"))
    files = (path for path in (*request.read, *modules) if path.is_file() and path.parent.name != "probes")
    return [path for path in files if is_code(path)]


def _helpers(suite: Suite, used: Sequence[str]) -> list[Path]:
    """The suite's modules that the variant imported, but for the probes', which all backends share."""
    modules = (Path(file) for file in used if file.endswith(".py"))
    return [
        each
        for each in modules
        if each.is_file() and each.is_relative_to(suite.root) and each.parent.name != "probes"
    ]


def _defining_file(kernel: Any) -> Path | None:
    function = python_function(kernel)
    return Path(function.__code__.co_filename) if inspect.isfunction(function) else None


def _copy_sources(sources: Sequence[Path], folder: Path) -> tuple[str, ...]:
    """Copy the sources into the build's folder, so that a run keeps the very text that was compiled."""
    names = []
    for number, path in enumerate({each.resolve(): each for each in sources}.values()):
        names.append(f"sources/{number}/{path.name}")
        (folder / names[-1]).parent.mkdir(parents=True)
        content = path.read_bytes()
        # A run stores UTF-8. Zero bytes mean that the file is UTF-16 or UTF-32.
        (folder / names[-1]).write_bytes((decoded(content) or "").encode() if b"\0" in content else content)
    return tuple(names)
