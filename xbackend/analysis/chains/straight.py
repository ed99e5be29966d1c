"""Chains in code that has no loop."""

from xbackend.analysis.chains.recurrences import COPY, Region, recurrence
from xbackend.analysis.flow.cfg import ControlFlow
from xbackend.analysis.flow.dataflow import dependencies
from xbackend.isa.instruction import Family, Function


def straight_region(function: Function, flow: ControlFlow, operation: str, count: int) -> Region | None:
    """The region around the `count` longest chains of `operation`, and any others that are as long.

    With two or more clock reads, only the code between the first and the last is searched.
    """
    graph = dependencies(function, flow, flow.order)
    clocks = [number for number, op in enumerate(graph.ops) if op.family is Family.CLOCK]
    timed = range(clocks[0], clocks[-1]) if len(clocks) > 1 else graph.nodes
    # Each open run, by its last node.
    runs: dict[int, list[int]] = {}
    for number in timed:
        op = graph.ops[number]
        tails = [source for source in graph.inputs[number] if source in runs]
        if op.never_runs or op.name not in (operation, COPY):
            continue
        if len(tails) == 1:
            runs[number] = runs.pop(tails[0])
            runs[number].append(number)
        elif op.name == operation:
            runs[number] = [number]
    chains = sorted(
        (recurrence(graph, run, simple=True) for run in runs.values()), key=lambda run: -len(run.links)
    )
    if not chains:
        return None
    shortest = len(chains[:count][-1].links)
    kept = [
        recurrence(graph, (member for member in chain.members if member <= chain.links[-1]), simple=True)
        for chain in chains
        if len(chain.links) >= shortest
    ]
    members = range(min(chain.links[0] for chain in kept), max(chain.links[-1] for chain in kept) + 1)
    return Region(graph, members, frozenset(members), tuple(kept))
