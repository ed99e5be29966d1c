"""Comments in Inductor's generated Python, which say where each of its launches came from.

They travel with the code through Inductor's caches. Its kernels stay as they are.
"""

import json
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from xbackend.frontends.inductor import private
from xbackend.frontends.inductor.callers import StackLine, caller_from, traced_place
from xbackend.frontends.inductor.origins import Origins, main_origin
from xbackend.model.runs.key import digest
from xbackend.model.steps.timeline import Caller, ModuleName
from xbackend.recording.values import bytes_of

# Change its number with the comments' form, so that the caches give no older ones.
_PREFIX = "# xbackend 2: "
_origins: "weakref.WeakKeyDictionary[Any, dict[Any, Any]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class NodeLabel:
    # Within the function that was compiled.
    caller: Caller
    # The bytes that a generated kernel reads and writes, if its sizes are fixed.
    traffic: tuple[int, int] | None

    def within(self, outer: Caller) -> Caller:
        """The whole place, given that from which the compiled function was called."""
        inner = replace(self.caller, modules=(*outer.modules, *self.caller.modules))
        if inner.source:
            return inner
        return replace(inner, source=outer.source, text=outer.text, function=outer.function)


class Labels:
    def __init__(self) -> None:
        self._by_line: dict[str, list[NodeLabel | None]] = {}

    def at(self, file: str, line: int) -> NodeLabel | None:
        """The label above this line of a generated file."""
        if file not in self._by_line:
            labels = self._by_line[file] = [None]
            # A cache that was emptied meanwhile has lost the file.
            for text in Path(file).read_text(encoding="utf-8").split("\n") if Path(file).is_file() else ():
                above = None if text.lstrip().startswith("def ") else labels[-1]
                labels.append(_parsed(text.partition(_PREFIX)[2]) if _PREFIX in text else above)
        return next(iter(self._by_line[file][line : line + 1]), None)


def label_node(enter: Callable[..., Any], scheduler: Any, node: Any) -> None:
    """Write a label before the code of a node of Inductor's schedule."""
    enter(scheduler, node)
    graph = private.get("virtual").graph
    if graph.cpp_wrapper or getattr(graph, "fx_wrapper", False):
        return
    with private.reading_internals():
        if scheduler not in _origins:
            # The places alone are kept: `Origins` would keep the scheduler alive.
            origins = Origins(graph)
            _origins[scheduler] = {
                each.get_name(): main_origin(origins.of([one for one in each.get_nodes() if one.node]))
                for each in scheduler.nodes
            }
        origin = _origins[scheduler].get(node.get_name())
        place = (origin.stack, origin.modules) if origin else ((), ())
        graph.wrapper_code.writeline(_PREFIX + json.dumps([*place, _fixed_traffic(graph, node)]))


def with_places_in_key(
    start: Callable[..., Any], details: Any, graph: Any, /, *args: Any, **keywords: Any
) -> None:
    """Add a graph's places to its cache key, which would otherwise be the same after its lines have moved."""
    start(details, graph, *args, **keywords)
    nodes = graph.graph.nodes if hasattr(graph, "graph") else ()
    details.xbackend_places = digest(_PREFIX, repr([traced_place(each) for each in nodes]))


def _fixed_traffic(graph: Any, node: Any) -> tuple[int, int] | None:
    # It imports Triton, which a program that compiles nothing should not have to load.
    from xbackend.frontends.inductor.schedule import extern_traffic, generated_traffic

    if not node.is_gpu() or graph.sizevars.free_symbols():
        return None
    if node.is_extern():
        is_users = isinstance(node.node, private.get("UsersKernel"))
        return bytes_of(extern_traffic(graph, node)) if is_users else None
    # A group of small kernels may take several launches.
    return None if node.is_foreach() else generated_traffic(graph, node)


def _parsed(text: str) -> NodeLabel:
    stack, modules, traffic = json.loads(text)
    caller = caller_from([StackLine(*each) for each in stack], tuple(ModuleName(*each) for each in modules))
    return NodeLabel(caller, traffic and tuple(traffic))
