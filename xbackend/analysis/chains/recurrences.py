"""A loop's recurrences, sorted into chains of work, counters and loop control."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xbackend.analysis.chains.stepping import step_of
from xbackend.analysis.flow.cfg import ControlFlow, NaturalLoop
from xbackend.analysis.flow.components import cyclic_components
from xbackend.analysis.flow.dataflow import Dependencies, dependencies
from xbackend.isa.instruction import Family, Function, Space
from xbackend.isa.semantics import increment_of

COPY = "MOV"
_CONTROL_FAMILIES = (Family.INTEGER, Family.PREDICATE, Family.MOVE, Family.CLOCK)
_IDLE = frozenset((Family.CLOCK, Family.NOP))
# Operations that add, and how many of their leading sources are scaled first.
_FACTORS = {"IADD3": 0, "LEA": 1, "IMAD": 2}


@dataclass(frozen=True)
class Recurrence:
    """The nodes that one value passes through, in order. In a loop they form a cycle from trip to trip."""

    members: tuple[int, ...]
    # The most frequent operation besides copies.
    operation: str
    # The members that perform `operation`.
    links: tuple[int, ...]
    # Whether it is one path, with no fork or join.
    simple: bool


@dataclass(frozen=True)
class Region:
    """A loop's body, or straight code, with its dependency graph and chains."""

    graph: Dependencies
    # The nodes that lie in the region, and those among them that lie in no inner loop.
    members: range
    own: frozenset[int]
    chains: tuple[Recurrence, ...]
    control: frozenset[int] = frozenset()
    counter_step: int | None = None
    nesting: int = 0
    # The part of `control` that decides when the loop ends.
    deciding: frozenset[int] = frozenset()

    @property
    def start(self) -> int:
        return min(self.graph.instruction(member).address for member in self.members)

    def besides(self, chains: Iterable[Recurrence]) -> list[int]:
        """The nodes that are neither links of these chains, nor loop control, clock reads or padding."""
        positions, ops, control = self.graph.positions, self.graph.ops, self.control
        links = {positions[link] for chain in chains for link in chain.links}
        return [
            member
            for member in self.members
            if member not in control and positions[member] not in links and ops[member].family not in _IDLE
        ]


def loop_region(function: Function, flow: ControlFlow, loop: NaturalLoop) -> Region:
    graph = dependencies(function, flow, loop.blocks, loop.latches)
    own = frozenset(graph.nodes)
    if len(loop.own_blocks) < len(loop.blocks):
        blocks = enumerate(map(flow.block_of.__getitem__, graph.positions))
        own = frozenset([node for node, block in blocks if block in loop.own_blocks])
    cycles = [cycle for cycle in _cycles(graph, own) if not own.isdisjoint(cycle.links)]
    deciding = _exit_condition(graph, flow, loop)
    control = set(deciding)
    chains, steps = [], []
    for cycle in cycles:
        if deciding.issuperset(cycle.members) and _is_plain_counter(cycle):
            increments = [increment_of(graph.ops[link]) for link in cycle.links]
            if all(increments) and not any(graph.ops[link].guard for link in cycle.links):
                steps.append(abs(sum(filter(None, increments))))
        elif _is_induction(cycle, graph, control):
            control.update(cycle.members)
        elif deciding.issuperset(cycle.members) and (step := step_of(graph, cycle.members)):
            steps.append(abs(step))
        else:
            chains.append(cycle)
    control.difference_update(member for chain in chains for member in chain.members)
    step = min(filter(None, steps), default=None)
    return Region(
        graph, graph.nodes, own, tuple(chains), frozenset(control), step, loop.nesting, frozenset(deciding)
    )


def recurrence(graph: Dependencies, members: Iterable[int], simple: bool) -> Recurrence:
    ordered = tuple(sorted(members))
    by_name: dict[str, list[int]] = {}
    for member in ordered:
        by_name.setdefault(graph.ops[member].name, []).append(member)
    by_name.pop(COPY, None)
    operation, links = COPY, []  # type: str, list[int]
    for name, own in by_name.items():
        if len(own) > len(links):
            operation, links = name, own
    return Recurrence(ordered, operation, tuple(links), simple)


def _cycles(graph: Dependencies, own: frozenset[int]) -> list[Recurrence]:
    """The recurrences, but for those that lie wholly in an inner loop."""
    candidates = _between_carries(graph)
    cycles: list[Recurrence] = []
    for component in cyclic_components(graph.sources, candidates, candidates & own):
        if own.isdisjoint(component):
            continue
        for member in component:
            if component.intersection(graph.sources[member]).difference(graph.kept.get(member, ())):
                cycles += _split_by_trip(graph, component)
                break
    return sorted(cycles, key=lambda cycle: cycle.members)


def _between_carries(graph: Dependencies) -> set[int]:
    """The nodes that both depend on the last trip and feed the next. Only they can lie on a cycle."""
    fed, feeding = set(graph.carried), set[int]().union(*graph.carried.values())
    for number, inputs in enumerate(graph.inputs):
        if not fed.isdisjoint(inputs):
            fed.add(number)
    for number in sorted(fed, reverse=True):
        if number in feeding:
            feeding.update(graph.inputs[number])
    return fed & feeding


def _split_by_trip(graph: Dependencies, component: set[int]) -> Iterator[Recurrence]:
    """The recurrences in one strongly connected component.

    Chains that swap registers on each trip form one long cycle, which is cut where it crosses a trip.
    """
    if len(component) == 1:
        yield recurrence(graph, component, simple=True)
        return
    if all(len(component.intersection(graph.sources[member])) == 1 for member in component):
        first_of: dict[int, int] = {}
        segments: dict[int, list[int]] = {}
        for member in sorted(component):
            before = component.intersection(graph.inputs[member])
            first_of[member] = first_of[min(before)] if before else member
            segments.setdefault(first_of[member], []).append(member)
        parts = [recurrence(graph, segment, simple=True) for segment in segments.values()]
        if len({len(part.links) for part in parts}) == 1:
            yield from parts
            return
    yield recurrence(graph, component, simple=False)


def _exit_condition(graph: Dependencies, flow: ControlFlow, loop: NaturalLoop) -> set[int]:
    """The branches that end a trip, and the integer work that decides them."""
    body = set(loop.blocks)
    last_positions = {
        flow.blocks[block][-1]
        for block in loop.own_blocks
        if block in loop.latches
        or len(flow.successors[block]) < 2
        or not body.issuperset(flow.successors[block])
    }
    lasts = [node for node, position in enumerate(graph.positions) if position in last_positions]
    pending = [node for node in lasts if graph.ops[node].family is Family.CONTROL]
    found = set(pending)
    while pending:
        for source in graph.sources[pending.pop()]:
            op = graph.ops[source]
            if source not in found and (op.family in _CONTROL_FAMILIES or op.space is Space.CONSTANT):
                found.add(source)
                pending.append(source)
    return found


def _is_plain_counter(cycle: Recurrence) -> bool:
    return cycle.simple and cycle.operation == "IADD3"


def _is_induction(cycle: Recurrence, graph: Dependencies, control: set[int]) -> bool:
    """Whether the cycle only adds a loop-invariant value, or another counter's carry, once a trip."""
    if not cycle.simple or len(cycle.links) != 1 or cycle.operation not in _FACTORS:
        return False
    if any(graph.ops[member].name not in (COPY, cycle.operation) for member in cycle.members):
        return False
    held = {register for member in cycle.members for register in graph.defs[member]}
    if any(
        factor.lstrip("-~") in held
        for factor in graph.ops[cycle.links[0]].sources[: _FACTORS[cycle.operation]]
    ):
        return False
    outside = set(graph.sources[cycle.links[0]]) - set(cycle.members)
    return all(source in control or _is_constant(graph, source) for source in outside)


def _is_constant(graph: Dependencies, node: int) -> bool:
    op = graph.ops[node]
    return not graph.sources[node] and (op.name == COPY or op.space is Space.CONSTANT)
