"""The grader on written-out SASS, where each case is one known change."""

import random
import re

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import counted_loop, listing, loop_listing, ptx_function, sass_function, verdict_of
from xbackend.analysis.code import study
from xbackend.analysis.flow.cfg import control_flow
from xbackend.analysis.flow.components import cyclic_components
from xbackend.analysis.grades.grade import blame, grade
from xbackend.analysis.shape import shape_of
from xbackend.model.code.intent import Chains, Has, Intent, Lacks


def chains(count, depth, first=10):
    return [f"FFMA R{first + c}, R{first + c}, R2, R3" for _ in range(depth) for c in range(count)]


def grade_of(body, expect, step=1):
    return verdict_of(loop_listing(body, step), expect).grade


HOP = ["FFMA R9, R10, R2, R3", "FFMA R10, R9, R2, R3"]
CASES = {
    "one register": (chains(1, 16), "FFMA:1x16", "stable"),
    "one stray for sixteen links": ([*chains(1, 16), "MOV R2, 0x1"], "FFMA:1x16", "stable"),
    "one stray for fifteen links": ([*chains(1, 15), "MOV R2, 0x1"], "FFMA:1x15", "transformed"),
    "two strays": (
        [*chains(1, 16), "MOV R2, 0x1", "IMAD.MOV.U32 R3, RZ, RZ, 0x2"],
        "FFMA:1x16",
        "transformed",
    ),
    "hop": (HOP * 8, "FFMA:1x16", "locally_stable"),
    "one copy on the chain": (
        [*chains(1, 15), "FFMA R9, R10, R2, R3", "MOV R10, R9"],
        "FFMA:1x16",
        "locally_stable",
    ),
    "a copy for each link": (["FFMA R9, R10, R2, R3", "MOV R10, R9"] * 16, "FFMA:1x16", "transformed"),
    "constants by HFMA2": (
        ["HFMA2.MMA R2, -RZ, RZ, 1.875, 0", "FFMA R10, R10, R2, 1"] * 16,
        "FFMA:1x16",
        "transformed",
    ),
    "packed": (["FADD2 R10, R10.F32x2.HI_LO, R2.F32"] * 16, "FADD:2x16", "transformed"),
    "uniform": (["UFADD UR6, UR6, UR4"] * 16, "FADD:1x16", "transformed"),
    "predicated link": ([*chains(1, 15), "@P1 FFMA R10, R10, R2, R3"], "FFMA:1x16", "transformed"),
    "predicated overwrite": ([*chains(1, 8), "@P1 MOV R10, R5", *chains(1, 8)], "FFMA:1x16", "transformed"),
    "link that never runs": ([*chains(1, 15), "@!PT FFMA R10, R10, R2, R3"], "FFMA:1x16", "lost"),
    "overwrite": ([*chains(1, 8), "MOV R10, R5", *chains(1, 8)], "FFMA:1x16", "lost"),
    "overwrite by half of a wide load": (
        [*chains(1, 8, first=11), "LDG.E.64 R10, desc[UR4][R6.64]", *chains(1, 8, first=11)],
        "FFMA:1x16",
        "lost",
    ),
    "broken link": ([*chains(1, 8), "FFMA R10, R5, R2, R3", *chains(1, 7)], "FFMA:1x16", "lost"),
    "dropped link": (chains(1, 15), "FFMA:1x16", "lost"),
    "split": (chains(2, 8), "FFMA:1x16", "lost"),
    "joined": (chains(1, 16), "FFMA:2x8", "lost"),
    "one chain reads another": (["FFMA R10, R10, R2, R3", "FFMA R11, R11, R2, R10"] * 8, "FFMA:2x8", "lost"),
    "one chain reads another through a copy": (
        [*chains(2, 15), "MOV R5, R10", "FFMA R10, R10, R2, R3", "FFMA R11, R11, R2, R5"],
        "FFMA:2x16",
        "lost",
    ),
    "forks and joins": (["FADD R9, R10, R2", "FADD R8, R10, R3", "FADD R10, R8, R9"], "FADD:1x3", "lost"),
    "reassociated": (["FADD R9, R2, R3", "FADD R10, R10, R9"] * 8, "FADD:1x16", "lost"),
    "not contracted": (["FMUL R10, R10, R2", "FADD R10, R10, R3"] * 16, "FFMA:1x16", "lost"),
    "another operation between links": ([*chains(1, 16), "FMNMX R10, R10, R5, PT"], "FFMA:1x16", "lost"),
    "double precision": (["DFMA R10, R10, R2, R4"] * 16, "FFMA:1x16", "lost"),
    "double precision, meant": (["DFMA R10, R10, R2, R4"] * 16, "DFMA:1x16", "stable"),
    "hoisted": ([], "FFMA:1x16", "lost"),
    "swapped on each trip": (
        ["FADD R12, R10, R2", "FADD R10, R11, R2", "MOV R11, R12"],
        "FADD:2x1",
        "transformed",
    ),
    "clock read": ([*chains(1, 8), "CS2R R20, SR_CLOCKLO"], "FFMA:1x8", "stable"),
    "progress counter": ([*chains(1, 8), "IADD3 R20, R20, 0x1, RZ"], "FFMA:1x8", "stable"),
    "unknown opcode": ([*chains(1, 16), "FROB R20, R21"], "FFMA:1x16", "unknown"),
    "unreadable line": ([*chains(1, 16), "$$ ??"], "FFMA:1x16", "unknown"),
}


@pytest.mark.parametrize(("body", "expect", "wanted"), CASES.values(), ids=CASES)
def test_grade(body, expect, wanted):
    verdict = verdict_of(loop_listing(body), expect)
    assert verdict.grade == wanted, verdict.reason
    assert verdict.evidence[0].sites or wanted == "unknown"


def test_evidence_names_the_instructions_at_fault():
    verdict = verdict_of(loop_listing([*chains(1, 8), "@P1 MOV R10, R5", *chains(1, 8)]), "FFMA:1x16")
    assert [(site.address, site.text) for site in verdict.evidence[0].sites] == [(0x90, "@P1 MOV R10, R5")]


def test_unrolling_is_divided_out_and_reported():
    verdict = verdict_of(loop_listing(chains(1, 64), step=4), "FFMA:1x16")
    assert verdict.grade == "stable"
    assert "unrolled 4 times" in verdict.notes[0]


def test_a_chain_folded_by_half_and_unrolled_twice_is_lost():
    assert grade_of(chains(1, 16), "FFMA:1x16", step=2) == "lost"


def test_the_intent_can_state_the_source_step():
    assert verdict_of(loop_listing(chains(1, 32), step=8), "FFMA:1x16", step=4).grade == "stable"


@pytest.mark.parametrize("decrement", ["IADD3 R0, R0, -0x2, RZ", "VIADD R0, R0, 0xfffffffe"])
def test_a_counter_may_count_down(decrement):
    text = listing(
        ["top:", *chains(1, 32), decrement, "ISETP.NE.AND P0, PT, R0, RZ, PT", "@P0 BRA `(top)", "EXIT"]
    )
    assert verdict_of(text, "FFMA:1x16").grade == "stable"


COUNTDOWNS = {
    "predicated": ["IADD3 R1, R0, -0x1, RZ", "@!P0 IADD3 R1, R0, RZ, RZ", "MOV R0, R1"],
    "selected": ["SEL R1, RZ, 0xffffffff, !P0", "IADD3 R0, R0, R1, RZ"],
}


@pytest.mark.parametrize("decrement", COUNTDOWNS.values(), ids=COUNTDOWNS)
@pytest.mark.parametrize(("unroll", "wanted"), [(4, "stable"), (2, "lost")])
def test_a_counter_may_stop_at_zero(decrement, unroll, wanted):
    control = ["ISETP.GT.AND P0, PT, R0, RZ, PT", *decrement] * unroll
    text = listing(["top:", *chains(1, 32), *control, "@P0 BRA `(top)", "EXIT"])
    assert verdict_of(text, "FFMA:1x8").grade == wanted


def test_a_value_that_halves_is_no_counter():
    control = ["SHF.R.U32.HI R0, RZ, 0x1, R0", "ISETP.NE.AND P0, PT, R0, RZ, PT", "@P0 BRA `(top)"]
    verdict = verdict_of(listing(["top:", *chains(1, 32), *control, "EXIT"]), "FFMA:1x32")
    assert "no counter" in verdict.notes[0]


def test_without_a_counter_one_trip_is_compared():
    control = ["CS2R R4, SR_CLOCKLO", "ISETP.GE.U32.AND P0, PT, R4, R6, PT", "@!P0 BRA `(top)"]
    verdict = verdict_of(listing(["top:", *chains(1, 8), *control, "EXIT"]), "FFMA:1x8")
    assert verdict.grade == "stable"
    assert "no counter" in verdict.notes[0]


def test_the_main_loop_is_graded_and_a_different_version_flagged():
    text = listing([*counted_loop(chains(1, 64), 4, "main"), *counted_loop(HOP * 8, 1, "rest"), "EXIT"])
    verdict = verdict_of(text, "FFMA:1x16")
    assert verdict.grade == "stable"
    assert "differs: locally_stable" in verdict.notes[1]


def test_an_outer_loop_does_not_hide_the_inner_one():
    outer = ["IADD3 R1, R1, 0x1, RZ", "ISETP.NE.AND P1, PT, R1, R7, PT", "@P1 BRA `(outer)"]
    text = listing(["outer:", *counted_loop(chains(2, 8)), *outer, "EXIT"])
    assert verdict_of(text, "FFMA:2x8").grade == "stable"
    assert [(loop.nesting, len(loop.chains)) for loop in shape_of(study(sass_function(text))).loops] == [
        (1, 0),
        (2, 2),
    ]


def test_a_link_that_a_branch_skips_does_not_pass():
    body = [*chains(1, 8), "@P2 BRA `(skip)", *chains(1, 4), "skip:", *chains(1, 4)]
    assert grade_of(body, "FFMA:1x16") == "lost"


def test_a_loop_left_through_a_call_that_never_returns():
    control = [
        "IADD3 R0, R0, 0x1, RZ",
        "ISETP.GE.AND P0, PT, R0, R7, PT",
        "@P0 CALL.REL.NOINC `(out)",
        "BRA `(top)",
    ]
    assert (
        verdict_of(listing(["top:", *chains(1, 8), *control, "out:", "EXIT"]), "FFMA:1x8").grade == "stable"
    )


@pytest.mark.parametrize(
    ("callee", "expected"), [("__cuda_sm3x_div_rn_noftz_f32_slowpath", "transformed"), ("helper", "unknown")]
)
def test_a_division_hides_no_load(callee, expected):
    code = study(sass_function(listing([f"CALL.ABS.NOINC `({callee})", "EXIT"])))
    assert grade(code, Intent(should=(Has("loads", family="load", space="global"),))).grade == expected


@pytest.mark.parametrize(
    ("address", "expected"), [("LDC.64 R2, c[0x4][R2]", "transformed"), ("LDG.E.64 R2, [R4.64]", "unknown")]
)
def test_an_assertion_hides_no_load_and_a_function_pointer_may(address, expected):
    code = study(sass_function(listing(["MOV R2, 0x0", address, "CALL.ABS.NOINC R2", "EXIT"])))
    assert grade(code, Intent(should=(Has("stores", family="store", space="global"),))).grade == expected


def test_each_wish_gets_its_own_loop():
    text = listing(
        [*counted_loop(chains(8, 16), label="wide"), *counted_loop(chains(1, 16), label="deep"), "EXIT"]
    )
    code = study(sass_function(text))
    deep, wide = Chains("FFMA", 1, 16), Chains("FFMA", 8, 16)
    assert grade(code, Intent(loops=(deep, wide))).grade == "stable"
    assert grade(code, Intent(loops=(deep, deep))).grade == "lost"
    assert grade(code, Intent(loops=(deep, wide, wide))).grade == "lost"


def test_straight_code_needs_a_trip_count():
    text = listing([*chains(2, 12), "FADD R4, R10, R11", "EXIT", "end:", "BRA `(end)"])
    assert not shape_of(study(sass_function(text))).loops
    assert verdict_of(text, "FFMA:2x4").grade == "unknown"
    assert verdict_of(text, "FFMA:2x4", trips=3).grade == "stable"
    assert verdict_of(text, "FFMA:2x4", trips=4).grade == "lost"
    assert verdict_of(text, "FFMA:1x4", trips=3).grade == "lost"
    assert verdict_of(text, "DFMA:2x4").grade == "lost"


@pytest.mark.parametrize("arch", ["sm_52", "sm_990"])
def test_an_architecture_outside_the_tables_is_unknown(arch):
    verdict = verdict_of(listing([*counted_loop(chains(1, 16)), "EXIT"], arch), "FFMA:1x16")
    assert verdict.grade == "unknown"
    assert arch in verdict.reason


def test_expectations():
    code = study(sass_function(listing(["LDG.E.64 R2, desc[UR4][R2.64]", "DADD R2, R2, R2", "EXIT"])))
    wide, no_fp64 = Has("wide loads", family="load", min_bits=128), Lacks("FP64", family="fp64")
    assert (
        grade(code, Intent(must=(Has("loads", family="load", space="global", min_bits=64),))).grade
        == "stable"
    )
    assert grade(code, Intent(should=(wide,))).grade == "transformed"
    verdict = grade(code, Intent(must=(no_fp64,), should=(wide,)))
    assert (verdict.grade, verdict.evidence[0].sites[0].text) == ("lost", "DADD R2, R2, R2")
    assert (
        grade(study(sass_function(listing(["FROB R2", "EXIT"]))), Intent(must=(no_fp64,))).grade == "unknown"
    )


def ptx_loop(body):
    control = "add.s32 %r1, %r1, 1;\nsetp.lt.s32 %p1, %r1, %r2;\n@%p1 bra TOP;\nret;"
    return f".version 8.0\n.target sm_90\n.entry k()\n{{\nTOP:\n{body}\n{control}\n}}\n"


def ptx_verdict(body, wanted):
    return grade(study(ptx_function(ptx_loop(body))), Intent(loops=(wanted,)))


def test_ptx_has_no_hops_and_its_copies_are_free():
    body = "mov.f32 %f9, 0f3F800000;\nadd.f32 %f2, %f1, %f9;\nadd.f32 %f3, %f2, %f9;\nmov.f32 %f1, %f3;"
    assert ptx_verdict(body, Chains("FADD", 1, 2)).grade == "stable"


def test_packing_is_followed_through_a_64_bit_ptx_register():
    body = "mov.b64 %rd1, {%f1, %f2};\nadd.f32x2 %rd2, %rd1, %rd9;\nmov.b64 {%f1, %f2}, %rd2;"
    verdict = ptx_verdict(body, Chains("FADD", 2, 1))
    assert (verdict.grade, "packed" in verdict.reason) == ("transformed", True)


def test_blame():
    whole, folded = (
        ptx_verdict("add.f32 %f1, %f1, %f2;\n" * links, Chains("FADD", 1, 2)) for links in (2, 1)
    )
    lost, stable = (verdict_of(loop_listing(["FADD R4, R4, R2"] * links), "FADD:1x2") for links in (1, 2))
    assert [blame(*pair).stage for pair in ((lost, whole), (lost, folded), (stable, whole))] == [
        "ptxas",
        "frontend",
        None,
    ]


shapes = st.tuples(st.integers(1, 8), st.integers(2, 12), st.integers(1, 4), st.integers(0, 2**32))


def shuffled(count, depth, unroll, seed):
    body = chains(count, depth * unroll)
    random.Random(seed).shuffle(body)
    return body


@given(shapes)
def test_order_and_register_names_do_not_matter(shape):
    count, depth, unroll, seed = shape
    names = random.Random(seed).sample(range(250), 32)
    text = re.sub(
        r"\bR(\d+)", lambda found: f"R{names[int(found[1])]}", loop_listing(shuffled(*shape), unroll)
    )
    assert verdict_of(text, f"FFMA:{count}x{depth}").grade == "stable"
    (loop,) = shape_of(study(sass_function(text))).loops
    assert [(chain.opcode, chain.depth) for chain in loop.chains] == [("FFMA", depth)] * count


@given(shapes, st.sampled_from(["drop", "repeat", "cut", "retype"]))
def test_any_one_damaged_link_is_lost(shape, damage):
    count, depth, unroll, seed = shape
    body = shuffled(*shape)
    at = seed % len(body)
    body[at : at + 1] = {
        "drop": [],
        "repeat": [body[at]] * 2,
        "cut": [re.sub(r", R\d+,", ", R5,", body[at], count=1)],
        "retype": [body[at].replace("FFMA", "FMUL").removesuffix(", R3")],
    }[damage]
    assert grade_of(body, f"FFMA:{count}x{depth}", unroll) == "lost"


@given(
    st.lists(
        st.tuples(st.sampled_from(["@P0 BRA", "@P0 BRA", "BRA"]), st.integers(0, 12)),
        min_size=12,
        max_size=12,
    )
)
def test_dominators_equal_networkxs(branches):
    lines = [line for n, (branch, to) in enumerate(branches) for line in (f"l{n}:", f"{branch} `(l{to})")]
    flow = control_flow(sass_function(listing([*lines, "l12:", "EXIT"])))
    theirs = networkx.immediate_dominators(networkx.DiGraph(dict(enumerate(map(list, flow.successors)))), 0)
    assert flow.immediate_dominators | {0: 0} == theirs | {0: 0}


@given(st.lists(st.sets(st.integers(0, 11), max_size=3), min_size=12, max_size=12))
def test_components_equal_networkxs(targets):
    edges = dict(enumerate(targets))
    theirs = networkx.strongly_connected_components(networkx.DiGraph(edges))
    cyclic = [
        component for component in theirs if len(component) > 1 or min(component) in edges[min(component)]
    ]
    assert sorted(map(sorted, cyclic_components(targets, edges.keys(), edges))) == sorted(map(sorted, cyclic))
