"""The roles of instructions, and the dependency graph."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import counted_loop, listing, loop_listing, sass_function
from tests.page_helpers import cell, reference
from xbackend.analysis.chains.roles import Role, roles_of
from xbackend.analysis.code import study
from xbackend.analysis.flow.graph import dependency_graph
from xbackend.analysis.shape import shape_of
from xbackend.model.code.intent import parse_chains

BODY = ["MOV R8, 0x1", "FFMA R2, R2, R8, R9", "FFMA R3, R3, R8, R9", "MOV R5, R7", "FFMA R2, R2, R8, R9"]


def studied(text):
    return study(sass_function(text))


def test_only_a_stated_intent_makes_work_inserted():
    code = studied(loop_listing(BODY))
    control = dict.fromkeys((6, 7, 8), Role.CONTROL)
    links = dict.fromkeys((2, 3, 5), Role.LINK)
    meant = roles_of(code, [parse_chains("FFMA:2x1")])
    assert meant.roles == {1: Role.INSERTED, 4: Role.INSERTED, **links, **control}
    assert meant.chains == {2: (0,), 5: (0,), 3: (1,)}
    assert roles_of(code).roles == {4: Role.COPY, **links, **control}
    assert Role.INSERTED not in roles_of(code, [parse_chains("DFMA:2x1")]).roles.values()


def test_a_packed_instruction_lies_on_two_chains():
    code = studied(loop_listing(["FADD2 R2, R2.F32x2.HI_LO, R4.F32x2.HI_LO"]).replace("sm_90", "sm_100"))
    assert roles_of(code).chains == {1: (0, 1)}


def test_code_without_a_loop_has_its_chain_and_a_graph():
    code = studied(listing(["FADD R2, R2, R4", "MOV R5, 0x1", "FADD R2, R2, R5", "EXIT", "NOP"]))
    found = roles_of(code, [parse_chains("FADD:1x2")])
    assert found.roles == {0: Role.LINK, 1: Role.INSERTED, 2: Role.LINK}
    graph = dependency_graph(code, None)
    assert [each.inputs for each in graph.vertices] == [(), (), (0, 1)]
    assert (graph.critical, graph.is_loop) == ((0, 2), False)


def test_a_short_tail_is_not_the_main_loop():
    tail = counted_loop(["STG.E [R4.64], R2"])
    for straight, is_main in ((2, True), (40, False)):
        code = studied(listing([*["FMUL R2, R2, R3"] * straight, *tail, "EXIT"]))
        assert (roles_of(code).main is code.loops[0]) == is_main


def test_an_unknown_architecture_gets_no_claims():
    code = studied(loop_listing(BODY).replace("sm_90", "sm_50"))
    assert not roles_of(code, [parse_chains("FFMA:2x1")]).roles
    assert dependency_graph(code, None) is None


@pytest.mark.parametrize("probe", ["dependent_fma", "independent_fma"])
@pytest.mark.parametrize("backend", ["cuda", "triton", "numba"])
def test_the_marks_agree_with_the_stored_verdict(probe, backend):
    artifact = cell(probe, backend, "expression").artifacts[0]
    code, loop = studied(reference().read(artifact.files["sass"])), artifact.shape.main_loop
    found = roles_of(code, [parse_chains(artifact.verdict.intent)])
    tally = Counter(found.roles.values())
    assert (tally[Role.LINK], tally[Role.INSERTED]) == (loop.links, loop.other)
    assert artifact.verdict.reason.startswith(f"{tally[Role.INSERTED]} ")
    assert len(dependency_graph(code, found.main).critical) == loop.critical_length


@given(st.lists(st.tuples(*[st.integers(2, 7)] * 3), min_size=1, max_size=12))
def test_edges_follow_registers_and_no_path_is_longer_than_the_critical_one(rows):
    code = studied(loop_listing([f"FADD R{a}, R{b}, R{c}" for a, b, c in rows]))
    graph = dependency_graph(code, code.loops[0])
    lengths = []
    for vertex in graph.vertices:
        lengths.append(1 + max((lengths[each] for each in vertex.inputs), default=0))
        op = code.ops[vertex.position]
        for source in (*vertex.inputs, *vertex.carried):
            assert {*op.uses, op.guard} & set(code.ops[graph.vertices[source].position].defs)
    assert len(graph.critical) == max(lengths) == shape_of(code).loops[0].critical_length
    assert all(before in graph.vertices[after].inputs for before, after in pairwise(graph.critical))
