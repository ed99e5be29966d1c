"""Kernel names cut to what a reader needs. ATen's run to kilobytes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import compress
from operator import and_

from xbackend.model.frontend import INDUCTOR, backends, is_frontend

_WIDTH = 56
_NAMESPACE = re.compile(r"(?:\b\w+|\(anonymous namespace\))::")
# The nested lambdas by which ATen picks a type. The innermost one's parameters tell that type.
_DISPATCH = re.compile(r"::\{lambda\(\)#\d+\}|::operator\(\)\(\) const")
_PIECE = re.compile(r"[^<>(),]+")
_WORD = re.compile(r"[A-Za-z_]\w{3,}")
# Types and wrappers that say nothing about what a kernel computes.
_PLUMBING = re.compile(
    r"void|bool|char|long|short|float|double|signed|unsigned|const|true|false|array|tuple|lambda|operator|Half|"
    r"BFloat16|gpu_kernel\w*|TensorIterator\w*|TensorList\w+|[AB]?(?:Unary|Binary)Functor|ReduceOp|func_wrapper_t"
)


def short_name(demangled: str) -> str:
    """The name without namespaces and parameters. Of long template arguments, one telling word stays."""
    for pattern in (each.name_pattern for each in backends().values() if each.name_pattern):
        if found := re.match(pattern, demangled):
            return found[1][: 2 * _WIDTH]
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


def distinct_names(demangled: Iterable[str]) -> dict[str, str]:
    """Each name's short form. Overloads and instances that would share one also get what tells them apart."""
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(demangled):
        alike.setdefault(short_name(name), []).append(name)
    return {
        name: f"{short} [{own}]" if len(names) > 1 else short
        for short, names in alike.items()
        for name, own in zip(names, numbered(_differences(names)), strict=True)
    }


def numbered(labels: Sequence[str]) -> list[str]:
    """The labels, with a number after each of those that occur more than once."""
    totals, seen, found = Counter(labels), Counter[str](), []
    for label in labels:
        seen[label] += 1
        found.append(f"{label} #{seen[label]}".lstrip() if totals[label] > 1 else label)
    return found


def _differences(names: Sequence[str]) -> list[str]:
    """For each name, the arguments and parameters that not all have. Namespaces count only if they must."""
    bare = [_NAMESPACE.sub("", _DISPATCH.sub("", name)) for name in names]
    pieces = [
        [piece.strip() for piece in _PIECE.findall(name.removeprefix("void ")) if piece.strip()]
        for name in (bare if len(set(bare)) == len(names) else names)
    ]
    if len(set(map(len, pieces))) == 1:
        varies = [len(set(column)) > 1 for column in zip(*pieces, strict=True)]
        kept = [list(compress(own, varies)) for own in pieces]
    else:
        common = reduce(and_, map(Counter, pieces))
        kept = [list((Counter(own) - common).elements()) for own in pieces]
    texts = (", ".join(own) or "..." for own in kept)
    return [text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..." for text in texts]


def is_mendable(origin: str) -> bool:
    """Whether a kernel of this origin comes from the user's own code, not from a library."""
    return origin in (INDUCTOR, "extension") or (origin in backends() and is_frontend(origin))


def is_written_by_hand(origin: str) -> bool:
    return is_mendable(origin) and origin != INDUCTOR
