"""A loop's dependency graph, between instructions, as plain data to draw."""

from dataclasses import dataclass

from xbackend.analysis.chains.recurrences import Region
from xbackend.analysis.code import Code
from xbackend.analysis.flow.dataflow import dependencies
from xbackend.analysis.shape import critical_path
from xbackend.isa.instruction import Family


@dataclass(slots=True)
class Vertex:
    """An instruction, or one lane of a packed one. It refers to other vertices by their index."""

    position: int
    # The vertices that it reads: from the same trip, which all precede it, and from the trip before.
    inputs: tuple[int, ...]
    carried: tuple[int, ...]


@dataclass(frozen=True)
class Graph:
    # The first vertices, and how many there are in all.
    vertices: tuple[Vertex, ...]
    size: int
    # The longest run of dependent instructions within one pass.
    critical: tuple[int, ...]
    is_loop: bool


def dependency_graph(code: Code, loop: Region | None, most_vertices: int | None = None) -> Graph | None:
    """The graph of a loop or, given none, of the whole function without its subroutines."""
    if not code.understood or not code.function.instructions:
        return None
    region = loop or _whole_function(code)
    graph, path = region.graph, critical_path(region)
    idle = (Family.NOP, Family.CONTROL)
    unused = {node for node, op in enumerate(graph.ops) if op.family in idle and not graph.sources[node]}
    unused.difference_update(path)
    # Such an instruction seldom writes a register.
    if any(graph.defs[each] for each in unused):
        unused.difference_update(*graph.sources)
    kept = [node for node in graph.nodes if node not in unused]
    place = dict(zip(kept, range(len(kept)), strict=True)).__getitem__
    vertices = [
        Vertex(
            graph.positions[node],
            tuple(sorted(map(place, inputs))) if (inputs := graph.inputs[node]) else (),
            tuple(sorted(map(place, carried))) if (carried := graph.carried.get(node)) else (),
        )
        for node in kept[:most_vertices]
    ]
    return Graph(tuple(vertices), len(kept), tuple(map(place, path)), bool(region.nesting))


def _whole_function(code: Code) -> Region:
    flow = code.flow
    blocks = [block for block in flow.order if not block or block not in flow.subroutine_blocks]
    graph = dependencies(code.function, flow, blocks)
    return Region(graph, graph.nodes, frozenset(graph.nodes), ())
