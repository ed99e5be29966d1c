"""The lines and modules that asked for an operation, from a traced graph's node or from the live stack."""

import itertools
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from xbackend.frontends.inductor import private
from xbackend.model.runs.fusion import AtenOperation
from xbackend.model.steps.timeline import Caller, ModuleName
from xbackend.toolchain.user_code import is_users, users_place

_FRAME = re.compile(r'File "([^"\n]+)", line (\d+), in (\S+)')
# What Dynamo writes around the names in a module's path, as in `getattr(L['self'].h, '0')._modules['mlp']`.
_PATH_NOISE = re.compile(r"getattr\(|\b[LG](?=\[)|\._modules\b|\._orig_mod\b")
_PLUMBING = (Path(torch.__file__).resolve().parent, Path(__file__).resolve().parents[2])
# How many inputs back a node without a place looks for one.
_MOST_HOPS = 4


class StackLine(NamedTuple):
    file: str
    number: int
    function: str = ""

    @property
    def place(self) -> tuple[str, str]:
        """Its `path:line` and its text."""
        return f"{Path(self.file).absolute()}:{self.number}", linecache.getline(
            self.file, self.number
        ).strip()


def traced_place(node: Any) -> tuple[tuple[StackLine, ...], tuple[ModuleName, ...]]:
    """The stack and the modules of a graph's node, outermost first. Backward work has the forward ones."""
    node = _transposed_factor(node) or node
    # A node that a pattern put in may have neither. Its last input, such as a product's weight, tells them.
    for _ in range(_MOST_HOPS):
        if node.meta.get("stack_trace") or _running(node) or not node.all_input_nodes:
            break
        node = node.all_input_nodes[-1]
    lines = _traced_lines(node)
    if "fwd_nn_module_stack" in node.meta and node.target is torch.ops.aten.add.Tensor:
        # The sum of two gradients has the line of the later one, but the modules of an unrelated node.
        alike = (each for each in node.all_input_nodes[::-1] if _traced_lines(each) == lines)
        node = next(alike, node)
    return lines, module_names(_running(node).values())


def _running(node: Any) -> Any:
    return node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}


def _transposed_factor(node: Any) -> Any:
    """The node that tells the modules of a backward product which a pattern has replaced, as by padding it.

    Autograd transposes one factor just for that product. The other comes from any layer.
    """

    def is_put_in(each: Any) -> bool:
        return each.op == "call_function" and "seq_nr" not in each.meta and not _running(each)

    if not is_put_in(node):
        return None
    # The padding of the other factor leads to it only through the product.
    for level in ([node], list(node.users)):
        for _ in range(_MOST_HOPS):
            level = [source for each in filter(is_put_in, level) for source in each.all_input_nodes]
            for each in level:
                is_factor = each.name.startswith("permute") and "fwd_nn_module_stack" in each.meta
                if is_factor and _traced_lines(each) == _traced_lines(node):
                    return each
    return None


def _traced_lines(node: Any) -> tuple[StackLine, ...]:
    found = _FRAME.findall(node.meta.get("stack_trace") or "")
    return tuple(StackLine(file, int(number), function) for file, number, function in found)


def module_names(running: Iterable[tuple[str, Any]]) -> tuple[ModuleName, ...]:
    """Each module's name in the one before it, from Dynamo's paths and classes.

    The module whose `forward` Dynamo compiles is not among them.
    """
    names, parent = [], list[str]()
    for path, kind in running:
        parts = re.findall(r"\w+", _PATH_NOISE.sub("", path))
        if parent and parts[: len(parent)] == parent:
            own = parts[len(parent) :]
        else:
            # The first part is a variable, mostly `self`.
            own = parts[1:] or [each for each in parts if each not in ("self", "fn")]
        if own:
            names.append(ModuleName(".".join(own), getattr(kind, "__name__", str(kind).rpartition(".")[2])))
        parent = parts
    return tuple(names)


def caller_from(stack: Sequence[StackLine], modules: tuple[ModuleName, ...] = ()) -> Caller:
    """The place of a stack that starts outermost. Paths are absolute."""
    own = next((each for each in reversed(stack) if is_users(each.file)), None)
    library = library_lines(stack)
    return Caller(
        *users_place([own[:2]] if own else []),
        function=own.function if own else "",
        library_source=library[-1].place[0] if library else None,
        modules=modules,
    )


def placed_operation(name: str, stack: Sequence[StackLine], module: str = "") -> AtenOperation:
    """The operation at its line inside the innermost module, which may be a library's."""
    own, text = users_place(each[:2] for each in stack)
    library = library_lines(stack)
    # A library's plain function, such as einops', is best known by the user's call of it.
    if library and (own is None or any("forward" in each.function for each in library)):
        return AtenOperation(name, *library[-1].place, module, own)
    return AtenOperation(name, own, text, module)


def joined_path(*parts: str) -> str:
    return ".".join(filter(None, parts))


class RunningModules:
    """Tells the path of the innermost module that is being called, from the outermost one."""

    def __init__(self) -> None:
        # Each with its parent, which keeps the ids from being used again.
        self._names: dict[int, tuple[Any, dict[int, str]]] = {}

    def path(self) -> str:
        call = private.get("module_call").__code__
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code is call)
        modules = [frame.f_locals["self"] for frame in frames][::-1]
        return joined_path(*itertools.starmap(self._name, itertools.pairwise(modules)))

    def _name(self, parent: Any, child: Any) -> str:
        if id(parent) not in self._names:
            self._names[id(parent)] = parent, {id(each): name for name, each in parent.named_modules()}
        name = self._names[id(parent)][1].get(id(child), type(child).__name__)
        return joined_path(*(each for each in name.split(".") if each != "_orig_mod"))


def library_lines(stack: Sequence[StackLine]) -> list[StackLine]:
    """The lines of installed packages other than torch that lie below the user's innermost line."""
    last_own = max((index for index, each in enumerate(stack) if is_users(each.file)), default=-1)
    return [each for each in stack[last_own + 1 :] if _is_library(each.file)]


@cache
def _is_library(file: str) -> bool:
    path = Path(file).resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or path.is_relative_to(
        Path(sysconfig.get_path("purelib")).resolve()
    )
    return is_installed and not any(map(path.is_relative_to, _PLUMBING))
