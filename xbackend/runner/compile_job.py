"""In a worker: compile one cell, and capture what came of it."""

from pathlib import Path

from xbackend.backends import load_backend
from xbackend.backends.base import Request
from xbackend.errors import Unsupported
from xbackend.model.record import Artifact, Failure, Status
from xbackend.runner.artifacts import capture
from xbackend.runner.failures import failure_from
from xbackend.runner.messages import Compiled, CompileJob
from xbackend.suite.loader import Suite


def compile_cell(job: CompileJob) -> Compiled | Failure:
    suite, key = Suite(job.suite), job.key

    def make(folder: Path) -> tuple[Artifact, ...]:
        backend, probe = load_backend(key.backend), suite.probe(key.probe)
        source = suite.cuda_source(key.backend, key.probe)
        builds = backend.compile(Request(suite.launch(key), key.arch, source, folder, key.options))
        intent = probe.intent_of(key)
        artifacts = tuple(
            capture(build, intent, key.backend, folder / f"kernel-{number}", job.ptxas, job.cache)
            for number, build in enumerate(builds)
        )
        used = max((each.resources.registers or 0 for each in artifacts), default=0)
        if used > int(key.changed_options.get("max_registers", used)):
            raise Unsupported(f"the kernel's own launch bounds override the cap; it has {used} registers")
        return artifacts

    try:
        return Compiled(*job.cache.build(job.build_key, make))
    except Exception as error:
        return failure_from(error, Status.COMPILE_ERROR)
