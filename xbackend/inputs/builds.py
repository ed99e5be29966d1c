"""From a backend's build to an Artifact: its stages on disk, analysed and graded."""

import functools
import linecache
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from xbackend.analysis.code import Code, study
from xbackend.analysis.grades.grade import blame, grade
from xbackend.analysis.hazards import find_hazards, with_ptxas_notes
from xbackend.analysis.shape import shape_of
from xbackend.errors import ToolError
from xbackend.frontends.base import Build
from xbackend.isa.cubin import CubinFunction, arch_of, code_sha256, functions_in, line_table
from xbackend.isa.instruction import Function, KernelParameter
from xbackend.isa.ptx.parse import parse_ptx
from xbackend.isa.resources import Resources, resources_of, usage_of
from xbackend.isa.sass.parse import parse_sass
from xbackend.model.code.intent import Intent
from xbackend.model.code.occupancy import occupancy
from xbackend.model.code.verdict import Verdict
from xbackend.model.runs.key import INDUCTOR, digest
from xbackend.model.runs.record import Artifact, Reassembly
from xbackend.toolchain.cache import Cache
from xbackend.toolchain.calibrations import calibration_for
from xbackend.toolchain.disassemble import assemble, disassemble
from xbackend.toolchain.paths import local_files, local_names, without_folders
from xbackend.toolchain.tools import find_tool, program_version
from xbackend.toolchain.versions import own_digest

_TOO_OLD = re.compile(
    r"Unsupported \.version[^']*'[\d.]+'|Value 'sm_\w+' is not defined|Unsupported \.target"
)
# Whose remedies apply to code of each origin. Nobody can mend a library's.
_REMEDIES = {"cuda": "cuda", "extension": "cuda", "triton": "triton", INDUCTOR: "triton", "numba": "numba"}
_GENERATED = "generated.py"
_LISTING, _OPEN_FOLDER = "listing", "<build folder>"
_QUOTED_WIDTH = 160


def capture(
    build: Build,
    intent: Intent | None,
    origin: str,
    stem: Path,
    ptxas: Path | None = None,
    cache: Cache | None = None,
) -> Artifact:
    """Write each stage to `stem` with its own suffix, and analyse the very text that is written.

    With a cache, builds that came to the same machine code share one disassembly and analysis of it.
    """
    cubin = stem.with_suffix(".cubin")
    cubin.write_bytes(build.cubin)
    read = functools.partial(_read_machine_code, build, intent, origin, cubin)
    key = _sameness(build, intent, origin, stem.parent) if cache else ""
    artifact, listing = _read_once(read, key, stem.parent, cache) if cache else read()
    listing = re.sub(rf"(?<!\w){re.escape(artifact.kernel)}(?!\w)", lambda _: build.kernel, listing)
    stages = {"generated": build.generated, "ir": build.ir, "ptx": build.ptx, "sass": listing}
    texts = {stage: _stored(text, build, listing) for stage, text in stages.items() if text is not None}
    files = {"cubin": cubin.name}
    for stage, text in texts.items():
        files[stage] = f"{stem.name}.{stage}"
        stem.with_name(files[stage]).write_text(text, encoding="utf-8")

    ptx = _study(parse_ptx(texts["ptx"]), build) if build.ptx else None
    verdict, ptx_verdict = artifact.verdict, grade(ptx, intent) if intent and ptx else None
    control = (
        _reassemble(ptxas, build, intent, ptx_verdict, stem) if ptxas and intent and ptx_verdict else None
    )
    if control and control.verdict:
        files["control"] = f"{stem.name}-control.sass"
    return replace(
        artifact,
        kernel=build.kernel,
        flags=build.flags,
        tools=build.tools,
        files=files,
        verdict=blame(verdict, ptx_verdict) if verdict and ptx_verdict else verdict,
        ptx_shape=shape_of(ptx) if ptx else None,
        ptx_verdict=ptx_verdict,
        control=control,
        quoted_lines=_quoted(artifact.shape.source_lines, listing, build),
    )


def _read_machine_code(build: Build, intent: Intent | None, origin: str, cubin: Path) -> tuple[Artifact, str]:
    """All that follows from the SASS alone, and its listing."""
    functions = {function.name: function for function in functions_in(build.cubin)}
    listing = disassemble(cubin, [functions[build.kernel].symbol_index] if len(functions) > 1 else ())
    sass = _study(
        parse_sass(_stored(listing, build, listing).splitlines()), build, _in_cubin(build).parameters
    )
    shape, resources = shape_of(sass, calibration_for(sass.function.arch)), _resources(build)
    frontend, usage = _REMEDIES.get(origin, "cuda"), usage_of(build.kernel, build.ptxas_log)
    hazards = find_hazards(sass, frontend, resources)
    return Artifact(
        kernel=build.kernel,
        code_sha256=code_sha256(build.cubin, build.kernel),
        flags=(),
        tools={},
        resources=resources,
        files={},
        shape=shape,
        verdict=grade(sass, intent) if intent else None,
        hazards=with_ptxas_notes(hazards, usage, frontend),
        origin=origin,
        occupancy=occupancy(
            arch_of(build.cubin),
            math.prod(build.block) if build.block else 0,
            resources.registers,
            resources.shared_bytes,
            shape.barriers,
        ),
    ), listing


def _sameness(build: Build, intent: Intent | None, origin: str, folder: Path) -> str:
    """Everything that reading the machine code depends on. Whole cubins differ by their symbols' counters."""
    lines = line_table(build.cubin).replace(bytes(folder), b"")
    code = (arch_of(build.cubin), code_sha256(build.cubin, build.kernel), lines)
    launch = (build.arguments, build.block, _in_cubin(build).parameters, build.generated_file)
    report = (_resources(build), usage_of(build.kernel, build.ptxas_log).notes)
    names = sorted(_file_names(build, "").values())
    return digest(code, names, launch, report, intent, origin, own_digest(), _disassembler())


@functools.cache
def _disassembler() -> str:
    return program_version(find_tool("nvdisasm"))


def _read_once(
    read: Callable[[], tuple[Artifact, str]], key: str, own: Path, cache: Cache
) -> tuple[Artifact, str]:
    """A CUDA build names its sources through its `own` folder, which the shared listing leaves open."""

    def make(folder: Path) -> tuple[Artifact]:
        artifact, listing = read()
        (folder / _LISTING).write_text(listing.replace(str(own), _OPEN_FOLDER), encoding="utf-8")
        return (artifact,)

    entry = cache.build(key, make)[0]
    shared = (cache.root / entry.folder / _LISTING).read_text(encoding="utf-8")
    return entry.artifacts[0], shared.replace(_OPEN_FOLDER, str(own))


def _in_cubin(build: Build) -> CubinFunction:
    return next(each for each in functions_in(build.cubin) if each.name == build.kernel)


def _stored(text: str, build: Build, listing: str) -> str:
    return without_folders(_renamed(text, build), _file_names(build, listing))


def _renamed(text: str, build: Build) -> str:
    return text.replace(build.generated_file, _GENERATED) if build.generated_file else text


def _file_names(build: Build, listing: str) -> Mapping[str, str]:
    return local_names(_renamed(f"{build.ptx or ''}\n{listing}", build))


def _resources(build: Build) -> Resources:
    resources = resources_of(build.kernel, build.ptxas_log).filled_from(_in_cubin(build).resources)
    return replace(
        resources,
        shared_bytes=build.all_shared_bytes or (resources.shared_bytes or 0) + build.dynamic_shared_bytes,
    )


def _quoted(places: Iterable[str], listing: str, build: Build) -> dict[str, str]:
    """The sources are read now: a later reader may lack them, or have edited them."""
    names = _file_names(build, listing)
    files = {names[spelled]: path for spelled, path in local_files(_renamed(listing, build)).items()}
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


def _study(
    functions: Iterable[Function], build: Build, parameters: tuple[KernelParameter, ...] | None = None
) -> Code:
    by_name = {function.name: function for function in functions}
    if build.kernel not in by_name:
        raise ToolError(f"the compiler's output has no kernel {build.kernel}; it has: {', '.join(by_name)}")
    function = by_name[build.kernel]
    return study(
        replace(function, parameters=parameters or function.parameters), build.arguments, build.block
    )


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
