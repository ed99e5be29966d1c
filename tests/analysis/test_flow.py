"""Reaching writes and dependency graphs, against a search of every path."""

import random

import pytest

from tests.helpers import listing, sass_function
from xbackend.analysis.code import study

REGISTERS = ("R2", "R3", "R4", "R5")


def branching_code(seed):
    """One loop, whose body jumps forward at random. Every register is set before it."""
    pick, body = random.Random(seed), []
    for block in range(12):
        body.append(f"b{block}:")
        for _ in range(pick.randrange(1, 3)):
            guard = pick.choice(("", "", "@P1 "))
            body.append(f"{guard}FADD {', '.join(pick.choices(REGISTERS, k=3))}")
        body.append(f"@P0 BRA `(b{pick.randint(block + 1, min(12, block + 4))})")
    first = [f"MOV {each}, RZ" for each in REGISTERS]
    return study(sass_function(listing([*first, *body, "b12:", "@P2 BRA `(b0)", "EXIT"])))


def last_writes(code, register, position, ends_search):
    """Each write that some path leads from, and whether that path goes round the loop."""
    flow, found, seen, pending = code.flow, set(), set(), [(position, False)]
    while pending:
        place, has_turned = pending.pop()
        block = flow.block_of[place]
        is_first = place == flow.blocks[block].start
        for before in (
            [flow.blocks[each][-1] for each in flow.predecessors[block]] if is_first else [place - 1]
        ):
            if (state := (before, has_turned or before > place)) not in seen:
                seen.add(state)
                if register in code.ops[before].defs:
                    found.add(state)
                if register not in code.ops[before].defs or not ends_search(code.ops[before]):
                    pending.append(state)
    return found


@pytest.mark.parametrize("seed", range(10))
def test_reaching_writes_are_those_on_some_path_in_any_order_of_asking(seed):
    code = branching_code(seed)
    reads = [(each, p) for p, op in enumerate(code.ops) for each in op.uses if not op.guard]
    random.Random(seed).shuffle(reads)
    for register, position in reads:
        writes = last_writes(code, register, position, lambda op: not op.guard)
        assert set(code.definitions.reaching(register, position)) == {write for write, _ in writes}


@pytest.mark.parametrize("seed", range(10))
def test_a_node_needs_the_last_writes_of_this_trip_and_of_the_one_before(seed):
    code = branching_code(seed)
    graph = code.loops[0].graph
    for node, (position, op) in enumerate(zip(graph.positions, graph.ops, strict=True)):
        needed = op.uses + op.defs if op.guard else op.uses
        writes = {write for each in needed for write in last_writes(code, each, position, lambda op: True)}
        for has_turned, own in ((False, graph.inputs[node]), (True, graph.carried.get(node, ()))):
            wanted = [write for write, turned in writes if turned == has_turned and write in graph.positions]
            assert sorted(graph.positions[each] for each in own) == sorted(wanted)
