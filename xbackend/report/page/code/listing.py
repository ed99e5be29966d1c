"""One function's instructions, with their roles, loops and graph, in columns that compress well."""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from operator import sub
from typing import NamedTuple

from xbackend.analysis.analyse import function_in_text
from xbackend.analysis.chains.recurrences import Region
from xbackend.analysis.chains.roles import roles_of
from xbackend.analysis.code import Code, study
from xbackend.analysis.flow.graph import Graph, dependency_graph
from xbackend.isa.instruction import Family, Function, Language
from xbackend.isa.sass.control import as_written
from xbackend.model.code.intent import Chains
from xbackend.report.page.blocks import Data
from xbackend.report.page.code.sources import callers_in
from xbackend.report.page.document import Payload, packed

# More than anyone reads in a drawing.
_MOST_VERTICES = 1500


class Listing(NamedTuple):
    payload: Payload
    # The source files that it names.
    files: tuple[str, ...]


class ListingText(NamedTuple):
    """All that a listing is made from, so that another process can make it."""

    text: str
    language: Language
    kernel: str
    wishes: tuple[Chains, ...]


MakeListing = Callable[[ListingText], Listing | None]


def listing_of_text(given: ListingText) -> Listing | None:
    callers = callers_in(given.text) if given.language is Language.PTX else {}
    return listing_of(function_in_text(given.text, given.language, given.kernel), given.wishes, callers)


def listing_of(
    function: Function | None, wishes: Sequence[Chains], callers: Mapping[str, Sequence[str]]
) -> Listing | None:
    if function is None or not function.instructions:
        return None
    data = listing_data(study(function), wishes, callers)
    files = dict.fromkeys(place.rpartition(":")[0] for frames in data["places"] for place in frames)
    return Listing(packed(data), tuple(files))


def listing_data(code: Code, wishes: Sequence[Chains], callers: Mapping[str, Sequence[str]]) -> Data:
    """The data from which the page draws a listing. `callers` gives each inlined line's call sites."""
    function, flow = code.function, code.flow
    instructions = function.instructions
    found, size = roles_of(code, wishes), len(instructions)
    ops, controls = function.ops, [each.control for each in instructions]
    # Padding inherits the last line's place, but is no part of its work.
    padding = Family.NOP
    sources = [None if each.op.family is padding else each.source for each in instructions]
    places = {place: number for number, place in enumerate(dict.fromkeys(sources))}
    targets = {target for block in flow.blocks for target in ops[block[-1]].targets}
    spelled = {bits: "" if bits is None else as_written(bits) for bits in set(controls)}
    depths = {block: loop.nesting for block, loop in flow.innermost_loop.items()}
    graph = None if code.is_ptx else dependency_graph(code, found.main, _MOST_VERTICES)
    return {
        "language": function.language.value,
        "steps": _deltas([each.address for each in instructions]),
        "texts": [op.text for op in ops],
        "controls": list(map(spelled.get, controls)) if any(spelled.values()) else [],
        "places": [[place, *callers.get(place, ())] if place else [] for place in places],
        "placeOf": list(map(places.get, sources)),
        "roles": _column(found.roles, size, ""),
        "chains": _column(found.chains, size, 0),
        "depths": list(map(depths.get, flow.block_of, repeat(0))),
        "labels": {
            position: label.partition("#")[0]
            for label, position in function.labels.items()
            if label in targets and not label.startswith("0x")
        },
        "loops": [_loop(loop, loop is found.main) for loop in code.loops],
        "graph": graph and _graph(graph),
    }


def _column(values: Mapping[int, object], size: int, default: object) -> list[object]:
    column = [default] * size
    for position, value in values.items():
        column[position] = value
    return column


def _deltas(numbers: Sequence[int]) -> list[int]:
    return list(map(sub, numbers, [0, *numbers]))


def _loop(loop: Region, is_main: bool) -> Data:
    positions = set(loop.graph.positions)
    return {"first": min(positions), "size": len(positions), "chains": len(loop.chains), "main": is_main}


def _graph(graph: Graph) -> Data:
    """The graph as data. Edges are given as distances, which repeat where the code does and so compress."""
    shown = graph.vertices
    return {
        "isLoop": graph.is_loop,
        "size": graph.size,
        "steps": _deltas([vertex.position for vertex in shown]),
        "inputs": [[n - each for each in vertex.inputs] for n, vertex in enumerate(shown)],
        "carried": [
            [n - each for each in vertex.carried if each < len(shown)] if vertex.carried else ()
            for n, vertex in enumerate(shown)
        ],
        "critical": _deltas([each for each in graph.critical if each < len(shown)]),
        "criticalLength": len(graph.critical),
    }
