"""Kernel names cut to what a reader needs. ATen's run to kilobytes."""

import re

from xbackend.model.frontend import INDUCTOR, frontends

_WIDTH = 56
_NAMESPACE = re.compile(r"(?:\b\w+|\(anonymous namespace\))::")
_WORD = re.compile(r"[A-Za-z_]\w{3,}")
# Types and wrappers that say nothing about what a kernel computes.
_PLUMBING = re.compile(
    r"void|bool|char|long|short|float|double|signed|unsigned|const|true|false|array|tuple|lambda|operator|Half|"
    r"BFloat16|gpu_kernel\w*|TensorIterator\w*|TensorList\w+|[AB]?(?:Unary|Binary)Functor|ReduceOp|func_wrapper_t"
)


def short_name(demangled: str) -> str:
    """The name without namespaces and parameters. Of long template arguments, one telling word stays."""
    name = _NAMESPACE.sub("", demangled.removeprefix("void "))
    depth = 0
    for position, character in enumerate(name):
        depth += (character == "<") - (character == ">")
        if character == "(" and not depth and position:
            name = name[:position]
            break
    base, opening, arguments = name.partition("<")
    if len(name) <= _WIDTH or not opening:
        return name[: 2 * _WIDTH]
    telling = next((word for word in _WORD.findall(arguments) if not _PLUMBING.fullmatch(word)), "...")
    return f"{base.rpartition(' ')[2]}<{telling}>"[: 2 * _WIDTH]


def is_mendable(origin: str) -> bool:
    """Whether a kernel of this origin comes from the user's own code, not from a library."""
    return origin in (*frontends(), INDUCTOR, "extension")
