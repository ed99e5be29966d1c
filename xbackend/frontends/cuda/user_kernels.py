"""A user's own CUDA C++, as a file or as text."""

import os
import re
import shlex
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from xbackend.errors import UsageError, UserCodeError, unknown_choice
from xbackend.frontends.base import Build, Candidate, block_of
from xbackend.frontends.cuda.source import (
    Declaration,
    declarations,
    link_source,
    source_text,
    without_comments,
)
from xbackend.isa.cubin import code_sections
from xbackend.isa.ptx.parse import parse_ptx
from xbackend.model.arch import with_all_features
from xbackend.toolchain.demangle import demangle
from xbackend.toolchain.steering import stated_nvcc_flags
from xbackend.toolchain.tools import find_tool, package_folders, program_version
from xbackend.toolchain.user_code import users_line

_C_TYPES = {
    "float64": "double",
    "float32": "float",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "int64": "long long",
    "int32": "int",
    "int16": "short",
    "int8": "signed char",
    "uint8": "unsigned char",
    "bool": "bool",
}
_OWN_TARGET = re.compile(r"--?(?:arch|gpu-architecture|gencode|generate-code)\b")
# CUB's headers add this kernel to every file, to ask the driver about the architecture.
_CUBS_OWN = re.compile(r"_ZN3cub.*11EmptyKernel")
_TORCH_HEADER = re.compile(r'#\s*include\s*[<"](?:torch|ATen|c10|pybind11)/')
_ERROR = re.compile(
    r"^(.+?)(?:\((\d+)\)|:(\d+):\d+): (?:catastrophic |fatal )?error[^:]*: (.*)", re.MULTILINE
)


def specialise(
    kernel: Any, args: Sequence[Any], constants: Mapping[str, Any], arch: str, folder: Path
) -> list[Candidate]:
    """`name` picks a kernel, `flags` go to nvcc, `block` is a launch's. The rest fill templates or macros."""
    source = _source_file(kernel, folder)
    text = without_comments(source_text(source))
    values = {
        key: _spelled(value) for key, value in constants.items() if key not in ("name", "flags", "block")
    }
    name, given_flags = constants.get("name"), constants.get("flags", ())
    declared = list(declarations(text))
    instances, unresolved = _instances(declared, name, args, values)
    parameters = {own for each in declared for own, _ in each.template}
    macros = {key: value for key, value in values.items() if key not in parameters}
    for key in macros:
        if any(re.search(rf"\b{re.escape(key)}$", own) for each in declared for own in each.parameters):
            raise UsageError(
                f"{key} is a parameter of a kernel; pass it by position, since a keyword defines a macro"
            )
    own_flags = shlex.split(given_flags) if isinstance(given_flags, str) else list(map(str, given_flags))
    target = [] if any(map(_OWN_TARGET.match, own_flags)) else [f"-arch={with_all_features(arch)}"]
    flags = (*target, "-O3", "-lineinfo", "--expt-relaxed-constexpr", *own_flags)
    lines = [f"#define {key} {value}" for key, value in macros.items()]
    lines += [f'#include "source/{source.name}"']
    lines += [f"void* xbackend_instance_{n} = (void*)&{each};" for n, each in enumerate(instances)]
    (folder / "entry.cu").write_text("\n".join(lines) + "\n", encoding="utf-8")
    link_source(source, folder)
    nvcc = find_tool("nvcc")
    log = _compile(nvcc, (*flags, *_torch_flags(text)), folder)
    cubin, ptx = (folder / "entry.cubin").read_bytes(), (folder / "entry.ptx").read_text(encoding="utf-8")
    kernels = [each.name for each in parse_ptx(ptx) if each.is_kernel and each.name in code_sections(cubin)]
    tools = {"nvcc": program_version(nvcc), "ptxas": program_version(nvcc.with_name("ptxas"))}
    chosen = _selected([each for each in kernels if not _CUBS_OWN.match(each)], name, unresolved)
    # With several kernels, nothing says whose the arguments are.
    integers = tuple(each if isinstance(each, int) else None for each in args) if len(chosen) == 1 else ()
    return [
        Candidate(
            Build(
                each,
                cubin,
                ptx,
                stated_nvcc_flags(flags),
                tools,
                log,
                arguments=integers,
                block=block_of(constants),
            ),
            macros,
        )
        for each in chosen
    ]


def _source_file(kernel: Any, folder: Path) -> Path:
    if isinstance(kernel, str) and ("__global__" in kernel or "\n" in kernel):
        (folder / "text").mkdir()
        (folder / "text/kernel.cu").write_text(kernel, encoding="utf-8")
        return folder / "text/kernel.cu"
    path = Path(kernel).resolve()
    if not path.is_file() or not os.access(path, os.R_OK):
        raise UsageError(
            f"cannot read {os.fspath(kernel)}; give a .cu file, or CUDA text with a __global__ function"
        )
    if '"' in path.name:
        raise UsageError(f"C++ cannot include {path.name}; rename it without the quotation mark")
    return path


def _spelled(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return _C_TYPES.get(str(value).removeprefix("torch."), str(value))


def _instances(
    declared: Sequence[Declaration], name: str | None, args: Sequence[Any], values: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """The templates to build, and what each of the others lacks."""
    instances, unresolved = [name] if name and "<" in name else [], []
    for each in (each for each in declared if each.template):
        qualified = "::".join((*each.namespaces, each.name))
        if name is not None and not f"::{qualified}".endswith(f"::{name}"):
            continue
        chosen: dict[str, str] = {}
        # The compiler fills in the defaults after the last given value.
        written = 0
        for number, (own, default) in enumerate(each.template):
            given = own and (values.get(own) or _deduced(own, each.pointees, args))
            chosen[own or f"parameter {number + 1}"] = given or _filled(default, chosen)
            written = number + 1 if given else written
        if missing := [own for own, value in chosen.items() if not value]:
            unresolved.append(f"{each.name} needs {', '.join(missing)}")
        else:
            instances.append(f"{qualified}<{', '.join([*chosen.values()][:written])}>")
    return instances, unresolved


def _filled(default: str, earlier: Mapping[str, str]) -> str:
    """A default, with the values of the earlier parameters that it names."""

    def value_of(word: re.Match[str]) -> str:
        value = earlier.get(word[0]) or word[0]
        return f"({value})" if re.search(r"[-+/%|^?]|<<|\*.", value) else value

    return re.sub(r"(?<!::)\b\w+", value_of, default)


def _deduced(parameter: str, pointees: Sequence[str], args: Sequence[Any]) -> str | None:
    """The element type of the first array that is passed as a pointer to this template parameter."""
    passed = (value for pointee, value in zip(pointees, args, strict=False) if pointee == parameter)
    return next((_spelled(value.dtype) for value in passed if hasattr(value, "dtype")), None)


def _torch_flags(text: str) -> list[str]:
    if not _TORCH_HEADER.search(text):
        return []
    homes = [home / "include" for home in package_folders("torch")]
    folders = [*homes, *(home / "torch/csrc/api/include" for home in homes), sysconfig.get_path("include")]
    return ["-std=c++20", "-DTORCH_EXTENSION_NAME=extension", *(f"-I{folder}" for folder in folders)]


def _compile(nvcc: Path, flags: Sequence[str], folder: Path) -> str:
    # From the user's own directory, which relative paths among their flags start at.
    line: list[str | Path] = [
        nvcc,
        "-cubin",
        "--keep",
        f"--keep-dir={folder}",
        "-Xptxas=-v",
        *flags,
        folder / "entry.cu",
    ]
    done = subprocess.run(
        [*line, "-o", folder / "entry.cubin"], capture_output=True, text=True, errors="replace"
    )
    log = done.stdout + done.stderr
    if not done.returncode:
        return log
    if found := _ERROR.search(log):
        place, text = users_line([(found[1], int(found[2] or found[3]))])
        where = f"{place}: " if place and Path(found[1]) != folder / "entry.cu" else ""
        error = UserCodeError(f"{where}{found[4]}" + f"\n    {text}" * bool(where and text))
    else:
        error = UserCodeError(f"nvcc failed: {' '.join(log.split())[:500]}")
    error.add_note(log)
    raise error


def _selected(kernels: list[str], name: str | None, unresolved: list[str]) -> list[str]:
    plain = {
        symbol: re.split(r"[<(]", full.replace("(anonymous namespace)::", ""))[0].removeprefix("void ")
        for symbol, full in demangle(kernels).items()
    }
    stem = (name or "").partition("<")[0].strip()
    if chosen := [symbol for symbol, own in plain.items() if not stem or f"::{own}".endswith(f"::{stem}")]:
        return chosen
    if unresolved:
        raise UsageError(
            f"the template {'; '.join(unresolved)}: pass that as a constant, or give name='kernel<...>'"
        )
    if kernels:
        raise unknown_choice("kernel", name, dict.fromkeys(plain.values()))
    raise UsageError("the source defines no __global__ function")
