"""Artifacts as a user's kernels, with the text of their stages."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from xbackend.analysis.code import study
from xbackend.analysis.shape import shape_of
from xbackend.errors import UsageError
from xbackend.frontends import load_frontend
from xbackend.frontends.base import Candidate
from xbackend.frontends.cuda.source import parameter_names, source_text
from xbackend.frontends.failures import blaming_user
from xbackend.inputs.arguments import require_a_fit
from xbackend.inputs.builds import capture
from xbackend.isa.cubin import arch_of, functions_in
from xbackend.isa.instruction import Function, Language
from xbackend.isa.resources import Resources
from xbackend.model.arch import arch_number
from xbackend.model.code.intent import Intent
from xbackend.model.code.names import short_name
from xbackend.model.given import Argument, Array, arguments_of, integers_of
from xbackend.model.inspection import InspectedKernel
from xbackend.model.runs.record import STAGES, Artifact
from xbackend.toolchain.demangle import demangle
from xbackend.toolchain.tools import usable_cores


def specialised(
    frontend: str,
    kernel: Any,
    args: Sequence[Any],
    constants: Mapping[str, Any],
    arch: str,
    intent: Intent | None,
) -> list[InspectedKernel]:
    # Arguments of CUDA C++ may be written as the command line takes them.
    written = arguments_of(args) if frontend == "cuda" and any(isinstance(each, str) for each in args) else {}
    if written:
        args = [_example(written.get(position)) for position in range(len(written))]
    elif frontend == "cuda":
        args = [int(each) if isinstance(each, Integral) else each for each in args]
    with tempfile.TemporaryDirectory(prefix="xbackend-") as folder:
        compiler = load_frontend(frontend)
        with blaming_user():
            candidates = compiler.specialise(kernel, args, constants, arch, Path(folder))
        if written:
            candidates = _with_arguments(candidates, written, kernel)
        return from_candidates(candidates, frontend, arch, intent)


def _example(argument: Argument | None) -> Array | None:
    """An array's type may fill a template's parameter."""
    value = argument.value if argument else None
    return value if isinstance(value, Array) and value.dtype else None


def _with_arguments(
    candidates: Sequence[Candidate], arguments: Mapping[int | str, Argument], source: Any
) -> list[Candidate]:
    is_text = isinstance(source, str) and ("__global__" in source or "\n" in source)
    text = source if is_text else source_text(Path(source))
    readable = demangle(each.build.kernel for each in candidates)
    bound, misfits = [], []
    for candidate in candidates:
        build, misfit = candidate.build, ""
        name = re.sub(r"<.*", "", short_name(readable[build.kernel])).rpartition("::")[2]
        function = next(each for each in functions_in(build.cubin) if each.name == build.kernel)
        sizes = [each.size for each in function.parameters or ()]
        try:
            build = replace(build, arguments=integers_of(arguments, sizes, parameter_names(text, name)))
        except UsageError as error:
            misfit = str(error)
        bound.append(replace(candidate, build=build))
        misfits.append((name, misfit))
    require_a_fit(misfits)
    return bound


def from_candidates(
    candidates: Sequence[Candidate], origin: str, arch: str, intent: Intent | None = None
) -> list[InspectedKernel]:
    def read(candidate: Candidate) -> InspectedKernel:
        kernel = without_code(candidate.build.kernel, origin, arch, candidate.refusal)
        if not candidate.refusal:
            with tempfile.TemporaryDirectory(prefix="xbackend-") as folder:
                artifact = capture(candidate.build, intent, origin, Path(folder, "kernel"))
                # A user's own flags may name another architecture.
                built = arch_of(candidate.build.cubin) or arch
                own = arch if arch_number(built) == arch_number(arch) else built
                kernel = from_artifact(artifact, Path(folder), own)
        return replace(kernel, config=candidate.config, chosen=candidate.chosen)

    # Most of the time is nvdisasm's.
    with ThreadPoolExecutor(usable_cores()) as pool:
        return with_readable_names(list(pool.map(read, candidates)))


def from_artifact(artifact: Artifact, folder: Path, arch: str) -> InspectedKernel:
    return InspectedKernel(
        name=artifact.kernel,
        demangled=artifact.kernel,
        arch=arch,
        resources=artifact.resources,
        shape=artifact.shape,
        hazards=artifact.hazards,
        verdict=artifact.verdict,
        ptx_shape=artifact.ptx_shape,
        occupancy=artifact.occupancy,
        origin=artifact.origin,
        code_sha256=artifact.code_sha256,
        tools=artifact.tools,
        stages={
            stage: (folder / name).read_text(encoding="utf-8")
            for stage, name in artifact.files.items()
            if stage in STAGES
        },
        quoted_lines=artifact.quoted_lines,
    )


def without_code(name: str, origin: str, arch: str, why: str) -> InspectedKernel:
    shape = shape_of(study(Function(name, arch, Language.SASS, (), {})))
    return InspectedKernel(name, name, arch, Resources(), shape, (), origin=origin, why_no_code=why)


def with_readable_names(kernels: Sequence[InspectedKernel]) -> list[InspectedKernel]:
    names = demangle(kernel.name for kernel in kernels)
    return [replace(kernel, demangled=names[kernel.name]) for kernel in kernels]
