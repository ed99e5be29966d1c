"""C++ names, made readable."""

import re
import shutil
import subprocess
from collections.abc import Iterable

_FILTERS = ("c++filt", "llvm-cxxfilt", "cu++filt")
_MANGLED = re.compile(r"_Z[\w$.]+")
_LENGTH = re.compile(r"[BL]?(\d{1,4})")
# Numba adds a long tag for its compiler options to every name.
_ABI_TAG = re.compile(r"\[abi:[^\]]*\]")
_SECONDS = 10
_LONGEST = 4000


def demangle(names: Iterable[str]) -> dict[str, str]:
    """Without a demangler on PATH, a name comes without its arguments."""
    readable = {name: _plain_name(name) for name in names}
    mangled = [name for name in readable if _MANGLED.fullmatch(name)]
    program = next(filter(None, map(shutil.which, _FILTERS)), None)
    if mangled and program:
        try:
            # A separate process, since a short name can be made to expand without end.
            done = subprocess.run(
                [program],
                input="\n".join(mangled),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return readable
        for name, full in zip(mangled, done.stdout.splitlines(), strict=False):
            if full != name:
                readable[name] = _ABI_TAG.sub("", full)[:_LONGEST]
    return readable


def _plain_name(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    is_nested = name.startswith("_ZN")
    parts: list[str] = []
    position = 3 if is_nested else 2
    while (length := _LENGTH.match(name, position)) and (is_nested or not parts):
        position = length.end() + int(length[1])
        if not length[0].startswith("B"):
            parts.append(name[length.end() : position])
    return "::".join(parts) or name
