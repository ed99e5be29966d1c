"""From a backend's build to an Artifact: its stages on disk, analysed and graded."""

import linecache
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from xbackend.analysis.code import Code, study
from xbackend.analysis.grade import blame, grade
from xbackend.analysis.hazards import find_hazards
from xbackend.analysis.shape import shape_of
from xbackend.backends.base import Build
from xbackend.errors import ToolError
from xbackend.isa.cubin import arch_of, code_sha256, constant_words, functions_in
from xbackend.isa.instruction import Function
from xbackend.isa.ptx import parse_ptx
from xbackend.isa.resources import Resources, resources_of
from xbackend.isa.sass import parse_sass, source_files
from xbackend.isa.text import source_position
from xbackend.model.intent import Intent
from xbackend.model.key import INDUCTOR
from xbackend.model.occupancy import occupancy, without_reserved
from xbackend.model.record import Artifact, Reassembly
from xbackend.model.verdict import Verdict
from xbackend.toolchain.calibrations import calibration_for
from xbackend.toolchain.disassemble import assemble, disassemble
from xbackend.toolchain.paths import without_folders
from xbackend.toolchain.tools import program_version

_TOO_OLD = re.compile(
    r"Unsupported \.version[^']*'[\d.]+'|Value 'sm_\w+' is not defined|Unsupported \.target"
)
# Whose remedies apply to code of each origin. Nobody can mend a library's.
_REMEDIES = {"cuda": "cuda", "extension": "cuda", "triton": "triton", INDUCTOR: "triton", "numba": "numba"}
_GENERATED = "generated.py"
_QUOTED_WIDTH = 160


def capture(
    build: Build, intent: Intent | None, origin: str, stem: Path, ptxas: Path | None = None
) -> Artifact:
    """Write each stage to `stem` with its own suffix, and analyse the very text that is written."""
    cubin = stem.with_suffix(".cubin")
    cubin.write_bytes(build.cubin)
    functions = {function.name: function for function in functions_in(build.cubin)}
    own = functions[build.kernel]
    listing = disassemble(cubin, [own.symbol_index] if len(functions) > 1 else ())
    stages = {"generated": build.generated, "ir": build.ir, "ptx": build.ptx, "sass": listing}
    texts = {stage: _stored(text, build) for stage, text in stages.items() if text is not None}
    files = {"cubin": cubin.name}
    for stage, text in texts.items():
        files[stage] = f"{stem.name}.{stage}"
        stem.with_name(files[stage]).write_text(text, encoding="utf-8")

    constants = constant_words(build.cubin, build.kernel, build.arguments, build.block)
    sass = _study(parse_sass(texts["sass"].splitlines()), build, constants)
    ptx = _study(parse_ptx(texts["ptx"]), build) if build.ptx else None
    verdict = grade(sass, intent) if intent else None
    ptx_verdict = grade(ptx, intent) if intent and ptx else None
    resources = _resources(build, own.resources)
    control = (
        _reassemble(ptxas, build, intent, ptx_verdict, stem) if ptxas and intent and ptx_verdict else None
    )
    if control and control.verdict:
        files["control"] = f"{stem.name}-control.sass"
    shape = shape_of(sass, calibration_for(sass.function.arch))
    return Artifact(
        kernel=build.kernel,
        code_sha256=code_sha256(build.cubin, build.kernel),
        flags=build.flags,
        tools=build.tools,
        resources=resources,
        files=files,
        shape=shape,
        verdict=blame(verdict, ptx_verdict) if verdict and ptx_verdict else verdict,
        ptx_shape=shape_of(ptx) if ptx else None,
        ptx_verdict=ptx_verdict,
        hazards=find_hazards(sass, _REMEDIES.get(origin, "cuda"), resources),
        control=control,
        origin=origin,
        occupancy=occupancy(
            arch_of(build.cubin),
            math.prod(build.block) if build.block else 0,
            resources.registers,
            resources.shared_bytes,
            shape.barriers,
        ),
        quoted_lines=_quoted(shape.source_lines, listing, build),
    )


def _stored(text: str, build: Build) -> str:
    return without_folders(text.replace(build.generated_file, _GENERATED) if build.generated_file else text)


def _resources(build: Build, in_cubin: Resources) -> Resources:
    own = replace(in_cubin, shared_bytes=without_reserved(in_cubin.shared_bytes, arch_of(build.cubin)))
    resources = resources_of(build.kernel, build.ptxas_log).filled_from(own)
    return replace(
        resources,
        shared_bytes=build.all_shared_bytes or (resources.shared_bytes or 0) + build.dynamic_shared_bytes,
    )


def _quoted(places: Iterable[str], listing: str, build: Build) -> dict[str, str]:
    """The sources are read now: a later reader may lack them, or have edited them."""
    files = {source_position(path, "")[:-1]: path for path in source_files(listing)}
    for path in files.values():
        linecache.checkcache(path)
    quoted = {}
    for place in places:
        name, _, number = place.rpartition(":")
        lines = (
            (build.generated or "").splitlines()
            if name == _GENERATED
            else linecache.getlines(files.get(name, ""))
        )
        if text := "".join(lines[int(number) - 1 : int(number)]).strip():
            quoted[place] = text[:_QUOTED_WIDTH]
    return quoted


def _study(functions: Iterable[Function], build: Build, constants: Mapping[str, int] | None = None) -> Code:
    by_name = {function.name: function for function in functions}
    if build.kernel not in by_name:
        raise ToolError(f"the compiler's output has no kernel {build.kernel}; it has: {', '.join(by_name)}")
    return study(by_name[build.kernel], constants)


def _reassemble(ptxas: Path, build: Build, intent: Intent, ptx_verdict: Verdict, stem: Path) -> Reassembly:
    version, cubin = program_version(ptxas), stem.with_name(f"{stem.name}-control.cubin")
    try:
        log = assemble(ptxas, stem.with_suffix(".ptx"), cubin)
        text = without_folders(disassemble(cubin))
    except ToolError as error:
        if limit := _TOO_OLD.search(str(error)):
            return Reassembly(
                version, f"ptxas {version} is too old for this PTX ({limit[0]}); give a newer one"
            )
        return Reassembly(version, without_folders(str(error)))
    cubin.with_suffix(".sass").write_text(text, encoding="utf-8")
    return Reassembly(
        ptxas=version,
        code_sha256=code_sha256(cubin.read_bytes(), build.kernel),
        resources=resources_of(build.kernel, log),
        verdict=blame(grade(_study(parse_sass(text.splitlines()), build), intent), ptx_verdict),
    )
