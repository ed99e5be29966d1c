"""In a worker: compile one cell, disassemble it, and grade it."""

from dataclasses import replace
from pathlib import Path

from xbackend.analysis.code import study
from xbackend.analysis.grade import blame, grade
from xbackend.analysis.shape import shape_of
from xbackend.backends import load_backend
from xbackend.backends.base import Build, Request
from xbackend.errors import ToolError
from xbackend.isa.cubin import code_sha256
from xbackend.isa.ptx import parse_ptx
from xbackend.isa.resources import Resources, parse_ptxas_log
from xbackend.isa.sass import parse_sass
from xbackend.model.intent import Intent
from xbackend.model.record import Artifact, Failure, Status
from xbackend.runner.failures import failure_from
from xbackend.runner.messages import Compiled, CompileJob
from xbackend.suite.loader import Suite
from xbackend.suite.probe import Named
from xbackend.toolchain.disassemble import disassemble
from xbackend.toolchain.paths import without_folders


def compile_cell(job: CompileJob) -> Compiled | Failure:
    suite, key = Suite(job.suite), job.key

    def make(folder: Path) -> tuple[Artifact, ...]:
        backend, probe = load_backend(key.backend), suite.probe(key.probe)
        launch = suite.launch(key.probe, key.backend, key.variant, key.parameters)
        build = backend.compile(Request(launch, key.arch, suite.cuda_source(key.backend, key.probe), folder))
        intent = probe.intent(Named(probe.code_parameters(key.parameters)))
        return () if build is None else (capture(build, intent, folder),)

    try:
        return Compiled(*job.cache.build(job.build_key, make))
    except Exception as error:
        return failure_from(error, suite, Status.COMPILE_ERROR)


def capture(build: Build, intent: Intent, folder: Path) -> Artifact:
    """Write each stage into `folder`, and analyse the very text that is written."""
    files = {"cubin": "kernel.cubin"}
    (folder / files["cubin"]).write_bytes(build.cubin)
    stages = {"ir": build.ir, "ptx": build.ptx, "sass": disassemble(folder / files["cubin"])}
    texts = {stage: without_folders(text) for stage, text in stages.items() if text is not None}
    for stage, text in texts.items():
        files[stage] = f"kernel.{stage}"
        (folder / files[stage]).write_text(text, encoding="utf-8")

    codes = []
    for stage, parse in (("sass", parse_sass), ("ptx", parse_ptx)):
        functions = {function.name: function for function in parse(texts[stage].splitlines(keepends=True))}
        if build.kernel not in functions:
            raise ToolError(f"the {stage} has no kernel {build.kernel}; it has: {', '.join(functions)}")
        codes.append(study(functions[build.kernel]))
    sass, ptx = codes
    ptx_verdict = grade(ptx, intent)
    resources = parse_ptxas_log(build.ptxas_log).get(build.kernel, Resources())
    if resources.shared_bytes is not None:
        resources = replace(resources, shared_bytes=resources.shared_bytes + build.dynamic_shared_bytes)
    return Artifact(
        kernel=build.kernel,
        code_sha256=code_sha256(build.cubin, build.kernel),
        flags=build.flags,
        tools=build.tools,
        resources=resources,
        files=files,
        shape=shape_of(sass),
        verdict=blame(grade(sass, intent), ptx_verdict),
        ptx_shape=shape_of(ptx),
        ptx_verdict=ptx_verdict,
    )
