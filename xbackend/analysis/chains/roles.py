"""The role of each instruction: a link of a chain, loop control, or overhead that the compiler added."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from xbackend.analysis.chains.recurrences import COPY, Recurrence, Region
from xbackend.analysis.chains.straight import straight_region
from xbackend.analysis.code import Code
from xbackend.analysis.grades.chain_grades import intended_chains
from xbackend.analysis.grades.grade import main_loops
from xbackend.model.code.intent import Chains

_LEAST_MAIN_SHARE = 0.2


class Role(StrEnum):
    LINK = "link"
    CONTROL = "control"
    # Any other instruction beside the intended chains. The grade counts the same ones.
    INSERTED = "inserted"
    # The compiler adds these two, whatever the intent.
    COPY = "copy"
    SPILL = "spill"


@dataclass(frozen=True)
class Roles:
    """The role of each instruction, by its position in the function. Ordinary work has none."""

    roles: Mapping[int, Role]
    # The chains that each link lies on, numbered within their loop. A packed instruction lies on two.
    chains: Mapping[int, tuple[int, ...]]
    # The region that the intent's first chains are graded on, or else the busiest loop.
    main: Region | None


def roles_of(code: Code, wishes: Sequence[Chains] = ()) -> Roles:
    if not code.understood:
        return Roles({}, {}, None)
    graded = _graded_regions(code, wishes)
    roles: dict[int, Role] = {}
    chains: dict[int, tuple[int, ...]] = {}
    # Outer loops first, so that an inner loop overwrites the roles of its own instructions.
    for loop in sorted(code.loops, key=lambda each: each.nesting):
        if not any(loop is region for region, _ in graded):
            roles |= dict.fromkeys(_positions(loop, () if code.is_ptx else _register_copies(loop)), Role.COPY)
            _mark_links_and_control(loop, loop.chains, roles, chains)
    for region, wanted in graded:
        meant = intended_chains(region, wanted)
        _mark_links_and_control(region, meant or region.chains, roles, chains)
        graph = region.graph
        # A copy in PTX only names a value.
        others = (m for m in region.besides(meant) if not (code.is_ptx and graph.ops[m].name == COPY))
        roles |= dict.fromkeys(_positions(region, others if meant else ()), Role.INSERTED)
    roles |= {
        position: Role.SPILL for position, each in enumerate(code.function.instructions) if each.op.spills
    }
    return Roles(roles, chains, graded[0][0] if graded else _busiest(code))


def _busiest(code: Code) -> Region | None:
    """The loop with the most links, or else the largest one.

    None if that is short: it is then likely a tail, and the real work is straight code.
    """
    if any(loop.chains for loop in code.loops):
        return max(code.loops, key=lambda loop: sum(len(chain.links) for chain in loop.chains))
    largest = max(code.loops, key=lambda loop: len(loop.own), default=None)
    least = _LEAST_MAIN_SHARE * len(code.function.instructions)
    return largest if largest and len(largest.members) >= least else None


def _graded_regions(code: Code, wishes: Sequence[Chains]) -> list[tuple[Region, Chains]]:
    regions = [
        loop or straight_region(code.function, code.flow, wanted.operation, wanted.count)
        for wanted, loop in zip(wishes, main_loops(code.loops, wishes), strict=True)
    ]
    return [(region, wanted) for region, wanted in zip(regions, wishes, strict=True) if region]


def _mark_links_and_control(
    region: Region, found: Sequence[Recurrence], roles: dict[int, Role], chains: dict[int, tuple[int, ...]]
) -> None:
    roles |= dict.fromkeys(_positions(region, region.control & region.own), Role.CONTROL)
    own: dict[int, tuple[int, ...]] = {}
    for number, chain in enumerate(found):
        for position in _positions(region, chain.members):
            own[position] = (*own.get(position, ()), number)
    roles |= dict.fromkeys(own, Role.LINK)
    chains |= own


def _register_copies(loop: Region) -> list[int]:
    graph = loop.graph
    return [member for member in loop.own if graph.ops[member].name == COPY and graph.ops[member].uses]


def _positions(region: Region, members: Iterable[int]) -> set[int]:
    return {region.graph.positions[member] for member in members}
