"""Environment variables that change what the compilers make, and how a record states them."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath

from xbackend.errors import ToolError, UsageError
from xbackend.model.options import OPTIONS, Value
from xbackend.model.runs.key import digest
from xbackend.toolchain.tools import program_version

_PREPEND, _APPEND = "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"
# nvcc.profile hands PTXAS_FLAGS to the assembler.
_NVCC_PTXAS = "PTXAS_FLAGS"
_PROGRAMS = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")
_TRITON = (
    "PTXAS_OPTIONS",
    "DISABLE_PTXAS_OPT",
    "DISABLE_LLVM_OPT",
    "DISABLE_MMA_V3",
    "DISABLE_MMA_V5",
    "TRITON_DEBUG",
    "TRITON_F32_DEFAULT",
    "TRITON_INSTRUMENTATION_MODE",
    "TRITON_KERNEL_OVERRIDE",
    "TRITON_LIBDEVICE_PATH",
    "TRITON_MOCK_PTX_VERSION",
    "TRITON_OVERRIDE_ARCH",
)
_NUMBA = (
    "NUMBA_BOUNDSCHECK",
    "NUMBA_CUDA_DEBUGINFO",
    "NUMBA_CUDA_ENABLE_NRT",
    "NUMBA_FORCE_CUDA_CC",
    "NUMBA_OPT",
)
_NVCC = (
    _PREPEND,
    _APPEND,
    _NVCC_PTXAS,
    "CUDAFE_FLAGS",
    "NVVM_FLAGS",
    "OCG_FLAGS",
    "NVCC_CCBIN",
    "PYTORCH_NVCC",
)
STEERING = (*_NVCC, *_PROGRAMS, *_TRITON, *_NUMBA)
_INDUCTOR = re.compile(r"TORCHINDUCTOR_(?!.*(?:CACHE|THREADS|WORKER|DIR|LOG))")

_ALIASES = {"-use_fast_math": "--use_fast_math", "--device-debug": "-G", "--ptxas-options": "-Xptxas"}
_SWITCHES = ("fmad", "ftz", "prec-div", "prec-sqrt", "maxrregcount", "std")
_WITH_VALUE = ("-Xptxas", "-D", "--define-macro", *(f"--{name}" for name in _SWITCHES))
_LEVEL = re.compile(r"^-Xptxas=(?:.*[, ])?(?:-O|--opt-level[= ])(\d)")
_MACRO_VALUE = re.compile(
    r"((?:-D|--define-macro)[= ]?\w+=)(?!(?:-?[\d.]{1,8}f?|true|false)$)(.+)", re.DOTALL
)
_FOLDERS = re.compile(r"(?<![\w.])(-I|-L)?/(?:[^/,=]+/)+(?=[^/])")


def steering(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that are set, each in a form that is fit to share. A program stands as its name and version."""
    found = {}
    for name, value in sorted(variables.items()):
        if name in _PROGRAMS and value:
            found[name] = PurePath(value).name
            with suppress(ToolError):
                found[name] += f" {program_version(value)}"
        elif value.strip() and (name in STEERING or _INDUCTOR.match(name)):
            found[name] = " ".join(map(_shareable, _words(value)))
    return found


def with_ambient_nvcc_flags(flags: Sequence[str], variables: Mapping[str, str] = os.environ) -> list[str]:
    """All that nvcc acts on, in its order."""
    for_ptxas = (f"-Xptxas={word}" for word in _words(variables.get(_NVCC_PTXAS, "")))
    return [*_words(variables.get(_PREPEND, "")), *flags, *_words(variables.get(_APPEND, "")), *for_ptxas]


def stated_nvcc_flags(flags: Sequence[str]) -> tuple[str, ...]:
    """The flags in force. Of a switch that is given twice, nvcc takes the last."""
    last = {_switch_of(flag): flag for flag in with_ambient_nvcc_flags(flags)}
    return tuple(map(_shareable, last.values()))


def stated_variables(backend: str) -> tuple[str, ...]:
    """Those that steer Triton or Numba, as entries among a build's flags."""
    own = {"triton": _TRITON, "numba": _NUMBA}[backend]
    return tuple(
        f"{name}={value}" for name, value in steering({k: os.environ.get(k, "") for k in own}).items()
    )


def imposed_options(backend: str, variables: Mapping[str, str]) -> dict[str, Value]:
    """The options that these variables settle, whatever a cell asks for."""
    found: dict[str, Value] = {}
    if backend == "cuda":
        # A cell always passes these two, and so overrides what comes before it.
        ours = ("--fmad=", "-Xptxas=-O")
        before = _words(variables.get(_PREPEND, ""))
        after = with_ambient_nvcc_flags((), {**variables, _PREPEND: ""})
        found = _options_of([*(flag for flag in before if not _switch_of(flag).startswith(ours)), *after])
    elif backend == "triton":
        found = _options_of(f"-Xptxas={word}" for word in _words(variables.get("PTXAS_OPTIONS", "")))
        if variables.get("DISABLE_PTXAS_OPT", "").lower() in ("1", "true", "on", "yes", "y"):
            found["opt_level"] = 0
    return found


def _options_of(flags: Iterable[str]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    names = {"--use_fast_math": "fast_math", "-G": "debug", "--fmad": "fma_contraction"}
    for flag in flags:
        name, _, value = flag.partition("=")
        if level := _LEVEL.match(flag):
            found["opt_level"] = int(level[1])
        elif option := (names | {"--maxrregcount": "max_registers"}).get(name):
            # The compiler reports a value that it cannot take.
            with suppress(UsageError):
                found[option] = OPTIONS[option].parse(value or True)
    return found


def _words(text: str) -> list[str]:
    """One word for each flag, under its long name and with its value."""
    try:
        given = shlex.split(text)
    except ValueError:
        given = text.split()
    words: list[str] = []
    for word in given:
        name, equals, value = word.partition("=")
        if words and words[-1] in _WITH_VALUE:
            words[-1] += word if words[-1] == "-D" else f"={word}"
        else:
            words.append((f"-{name}" if name[1:] in _SWITCHES else _ALIASES.get(name, name)) + equals + value)
    return words


def _switch_of(flag: str) -> str:
    name = flag.partition("=")[0]
    if level := _LEVEL.fullmatch(flag):
        return "-Xptxas=-O" if "," not in level[0] else flag
    return f"{name}=" if name[2:] in _SWITCHES else flag


def _shareable(word: str) -> str:
    """Without folders, and without a macro's text, which may be a secret."""
    hidden = _MACRO_VALUE.sub(lambda found: f"{found[1]}<hidden:{digest(found[2])[:4]}>", word)
    return _FOLDERS.sub(r"\1", hidden)
