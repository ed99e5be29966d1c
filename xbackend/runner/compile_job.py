"""In a worker: compile one cell, and capture what came of it."""

from pathlib import Path

from xbackend.backends import load_backend
from xbackend.backends.base import Request
from xbackend.model.record import Artifact, Failure, Status
from xbackend.runner.artifacts import capture
from xbackend.runner.failures import failure_from
from xbackend.runner.messages import Compiled, CompileJob
from xbackend.suite.loader import Suite


def compile_cell(job: CompileJob) -> Compiled | Failure:
    suite, key = Suite(job.suite), job.key

    def make(folder: Path) -> tuple[Artifact, ...]:
        backend, probe = load_backend(key.backend), suite.probe(key.probe)
        launch = suite.launch(key.probe, key.backend, key.variant, key.parameters)
        builds = backend.compile(Request(launch, key.arch, suite.cuda_source(key.backend, key.probe), folder))
        intent = probe.intent_of(key)
        return tuple(
            capture(build, intent, key.backend, folder / f"kernel-{number}", job.ptxas)
            for number, build in enumerate(builds)
        )

    try:
        return Compiled(*job.cache.build(job.build_key, make))
    except Exception as error:
        return failure_from(error, Status.COMPILE_ERROR)
