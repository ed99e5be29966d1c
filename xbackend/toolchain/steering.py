"""Environment variables that change what the compilers make, and how a record states them."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePath

from xbackend.errors import ToolError, UsageError
from xbackend.model.frontend import Frontend, Value, backends
from xbackend.model.options import all_options
from xbackend.model.runs.key import digest
from xbackend.toolchain.tools import program_version

_ALIASES = {"-use_fast_math": "--use_fast_math", "--device-debug": "-G", "--ptxas-options": "-Xptxas"}
_SWITCHES = ("fmad", "ftz", "prec-div", "prec-sqrt", "maxrregcount", "std")
_WITH_VALUE = ("-Xptxas", "-D", "--define-macro", *(f"--{name}" for name in _SWITCHES))
_LEVEL = re.compile(r"^-Xptxas=(?:.*[, ])?(?:-O|--opt-level[= ])(\d)")
_MACRO_VALUE = re.compile(
    r"((?:-D|--define-macro)[= ]?\w+=)(?!(?:-?[\d.]{1,8}f?|true|false)$)(.+)", re.DOTALL
)
_FOLDERS = re.compile(r"(?<![\w.])(-I|-L)?/(?:[^/,=]+/)+(?=[^/])")


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in patterns)


def steering(variables: Mapping[str, str]) -> dict[str, str]:
    """The steering variables that are set, each in a form that is fit to share."""
    found = {}
    for name, value in sorted(variables.items()):
        if value and any(is_among(name, each.program_variables) for each in backends().values()):
            found[name] = PurePath(value).name
            with suppress(ToolError):
                found[name] += f" {program_version(value)}"
        elif value.strip() and any(is_among(name, each.steering) for each in backends().values()):
            found[name] = " ".join(map(shareable, flag_words(value)))
    return found


def stated_variables(frontend: Frontend) -> tuple[str, ...]:
    """The variables that steer this frontend now, as entries among a build's flags."""
    own = {name: value for name, value in os.environ.items() if is_among(name, frontend.steering)}
    return tuple(f"{name}={value}" for name, value in steering(own).items())


def options_set_by(flags: Iterable[str]) -> dict[str, Value]:
    """The options that these flags of nvcc and ptxas set."""
    found: dict[str, Value] = {}
    names = {"--use_fast_math": "fast_math", "-G": "debug", "--fmad": "fma_contraction"}
    for flag in flags:
        name, _, value = flag.partition("=")
        if level := _LEVEL.match(flag):
            found["opt_level"] = int(level[1])
        elif option := (names | {"--maxrregcount": "max_registers"}).get(name):
            # The compiler reports a value that it cannot take.
            with suppress(UsageError):
                found[option] = all_options()[option].parse(value or True)
    return found


def flag_words(text: str) -> list[str]:
    """Split the flags of nvcc or ptxas into one word each, under its long name and with its value."""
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


def switch_of(flag: str) -> str:
    """The switch that a flag sets. Two flags have the same one if the later overrides the earlier."""
    name = flag.partition("=")[0]
    if level := _LEVEL.fullmatch(flag):
        return "-Xptxas=-O" if "," not in level[0] else flag
    return f"{name}=" if name[2:] in _SWITCHES else flag


def shareable(word: str) -> str:
    """The flag without folders, and without a macro's text, which may be a secret."""
    hidden = _MACRO_VALUE.sub(lambda found: f"{found[1]}<hidden:{digest(found[2])[:4]}>", word)
    return _FOLDERS.sub(r"\1", hidden)
