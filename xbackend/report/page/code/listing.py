"""One function's instructions, with their roles, loops and graph, in columns that compress well."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from xbackend.analysis.chains.recurrences import Region
from xbackend.analysis.chains.roles import roles_of
from xbackend.analysis.code import Code
from xbackend.analysis.flow.graph import Graph, dependency_graph
from xbackend.isa.instruction import Family
from xbackend.isa.sass.control import decode_control
from xbackend.model.code.intent import Chains
from xbackend.report.page.blocks import Data

# More than anyone reads in a drawing.
_MOST_VERTICES = 1500


def listing_data(code: Code, wishes: Sequence[Chains], callers: Mapping[str, Sequence[str]]) -> Data:
    """The data from which the page draws a listing. `callers` gives each inlined line's call sites."""
    function, flow = code.function, code.flow
    instructions = function.instructions
    found = roles_of(code, wishes)
    positions = range(len(instructions))
    # Padding inherits the last line's place, but is no part of its work.
    sources = [None if each.op.family is Family.NOP else each.source for each in instructions]
    places = {place: number for number, place in enumerate(dict.fromkeys(sources))}
    targets = {target for op in code.ops for target in op.targets}
    graph = None if code.is_ptx else dependency_graph(code, found.main)
    return {
        "language": function.language.value,
        "steps": _deltas(each.address for each in instructions),
        "texts": [op.text for op in code.ops],
        "controls": [
            "" if each.control is None else str(decode_control(each.control)) for each in instructions
        ],
        "places": [[place, *callers.get(place, ())] if place else [] for place in places],
        "placeOf": [places[source] for source in sources],
        "roles": [found.roles.get(position, "") for position in positions],
        "chains": [found.chains.get(position, 0) for position in positions],
        "depths": [
            loop.nesting if (loop := flow.innermost_loop.get(block)) else 0 for block in flow.block_of
        ],
        "labels": {
            position: label.partition("#")[0]
            for label, position in function.labels.items()
            if label in targets and not label.startswith("0x")
        },
        "loops": [_loop(loop, loop is found.main) for loop in code.loops],
        "graph": graph and _graph(graph),
    }


def _deltas(numbers: Iterable[int]) -> list[int]:
    return [after - before for before, after in pairwise([0, *numbers])]


def _loop(loop: Region, is_main: bool) -> Data:
    positions = {node.position for node in loop.graph.nodes}
    return {"first": min(positions), "size": len(positions), "chains": len(loop.chains), "main": is_main}


def _graph(graph: Graph) -> Data:
    """The graph as data. Edges are given as distances, which repeat where the code does and so compress."""
    shown = graph.vertices[:_MOST_VERTICES]
    return {
        "isLoop": graph.is_loop,
        "size": len(graph.vertices),
        "steps": _deltas(vertex.position for vertex in shown),
        "inputs": [[n - each for each in vertex.inputs] for n, vertex in enumerate(shown)],
        "carried": [
            [n - each for each in vertex.carried if each < len(shown)] for n, vertex in enumerate(shown)
        ],
        "critical": _deltas(each for each in graph.critical if each < len(shown)),
        "criticalLength": len(graph.critical),
    }
