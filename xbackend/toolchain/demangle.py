"""C++ names, made readable."""

import re
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

# By default GNU's refuses ATen's names of over 1024 characters, and Apple's wants a second underscore.
_COMMAND = ("c++filt", "--no-recurse-limit" if sys.platform == "linux" else "--no-strip-underscore")
# A far longer name would overflow c++filt's stack.
_MANGLED = re.compile(r"_Z[\w$.]{1,20000}", re.ASCII)
# Numba adds a long tag for its compiler options to every name.
_ABI_TAG = re.compile(r"\[abi:[^\]]*\]")
_SECONDS = 10
_LONGEST = 4000


def demangle(names: Iterable[str]) -> dict[str, str]:
    """The readable form of each name. Without c++filt on PATH, names stay mangled."""
    readable = {name: name for name in names}
    if mangled := list(filter(_MANGLED.fullmatch, readable)):
        # A separate process with a time limit, since a short name can be made to expand without end.
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(
                _COMMAND, input="\n".join(mangled), capture_output=True, text=True, timeout=_SECONDS
            )
            for name, full in zip(mangled, done.stdout.splitlines(), strict=False):
                readable[name] = _ABI_TAG.sub("", full)[:_LONGEST]
    return readable
