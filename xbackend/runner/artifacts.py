"""From a backend's build to an Artifact: its stages on disk, analysed and graded."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from xbackend.analysis.code import Code, study
from xbackend.analysis.grade import blame, grade
from xbackend.analysis.hazards import find_hazards
from xbackend.analysis.shape import shape_of
from xbackend.backends.base import Build
from xbackend.errors import ToolError
from xbackend.isa.cubin import code_sha256
from xbackend.isa.instruction import Function
from xbackend.isa.ptx import parse_ptx
from xbackend.isa.resources import resources_of
from xbackend.isa.sass import parse_sass
from xbackend.model.intent import Intent
from xbackend.model.record import Artifact, Reassembly
from xbackend.model.verdict import Verdict
from xbackend.toolchain.disassemble import assemble, disassemble
from xbackend.toolchain.paths import without_folders
from xbackend.toolchain.tools import program_version

_TOO_OLD = re.compile(
    r"Unsupported \.version[^']*'[\d.]+'|Value 'sm_\w+' is not defined|Unsupported \.target"
)


def capture(build: Build, intent: Intent, frontend: str, ptxas: Path | None, folder: Path) -> Artifact:
    """Write each stage into `folder`, and analyse the very text that is written."""
    files = {"cubin": "kernel.cubin"}
    (folder / files["cubin"]).write_bytes(build.cubin)
    stages = {"ir": build.ir, "ptx": build.ptx, "sass": disassemble(folder / files["cubin"])}
    texts = {stage: without_folders(text) for stage, text in stages.items() if text is not None}
    for stage, text in texts.items():
        files[stage] = f"kernel.{stage}"
        (folder / files[stage]).write_text(text, encoding="utf-8")

    sass, ptx = _study(parse_sass(texts["sass"].splitlines()), build), _study(parse_ptx(texts["ptx"]), build)
    ptx_verdict = grade(ptx, intent)
    resources = resources_of(build.kernel, build.ptxas_log)
    if resources.shared_bytes is not None:
        resources = replace(resources, shared_bytes=resources.shared_bytes + build.dynamic_shared_bytes)
    control = _reassemble(ptxas, build, intent, ptx_verdict, folder) if ptxas else None
    if control and control.verdict:
        files["control"] = "control.sass"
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
        hazards=find_hazards(sass, frontend, resources),
        control=control,
    )


def _study(functions: Iterable[Function], build: Build) -> Code:
    by_name = {function.name: function for function in functions}
    if build.kernel not in by_name:
        raise ToolError(f"the compiler's output has no kernel {build.kernel}; it has: {', '.join(by_name)}")
    return study(by_name[build.kernel])


def _reassemble(ptxas: Path, build: Build, intent: Intent, ptx_verdict: Verdict, folder: Path) -> Reassembly:
    version, cubin = program_version(ptxas), folder / "control.cubin"
    try:
        log = assemble(ptxas, folder / "kernel.ptx", cubin)
        text = without_folders(disassemble(cubin))
    except ToolError as error:
        if limit := _TOO_OLD.search(str(error)):
            return Reassembly(
                version, f"ptxas {version} is too old for this PTX ({limit[0]}); give a newer one"
            )
        return Reassembly(version, without_folders(str(error)))
    (folder / "control.sass").write_text(text, encoding="utf-8")
    return Reassembly(
        ptxas=version,
        code_sha256=code_sha256(cubin.read_bytes(), build.kernel),
        resources=resources_of(build.kernel, log),
        verdict=blame(grade(_study(parse_sass(text.splitlines()), build), intent), ptx_verdict),
    )
