import json
import random
import re
import shutil
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import xbackend
from tests.helpers import REFERENCE, cli_here, loop_listing, nvcc, reference_run
from xbackend.model.runs.ranking import summarise
from xbackend.model.runs.record import Status
from xbackend.pipeline.store import Store
from xbackend.toolchain.tools import find_tool, run_tool

CHAINS = ["FFMA R10, R10, R2, R3", "FFMA R11, R11, R2, R3"] * 8


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")

    def diff(before, after, **options):
        (folder / "a").write_text(before)
        (folder / "b").write_text(after)
        return xbackend.diff(folder / "a", folder / "b", **options)

    return diff


def differing(diff):
    return [
        (row.relation, (row.after or row.before).text)
        for row in diff.comparisons[0].rows
        if row.relation != "same"
    ]


@cache
def sass_of(cell):
    return xbackend.show(reference_run(), cell)


@given(
    st.sampled_from(["histogram/numba/tuned,data=uniform", "gelu/cuda/naive,dtype=float16"]), st.integers()
)
def test_registers_addresses_and_labels_are_no_differences(compare, cell, seed):
    text = sass_of(cell)
    # Whole groups of four move together, since wide operands name only their first register.
    groups, predicates = (random.Random(seed).sample(range(count), count) for count in (60, 7))
    renamed = re.sub(r"\bR(\d+)", lambda r: f"R{groups[int(r[1]) // 4] * 4 + int(r[1]) % 4}", text)
    renamed = re.sub(r"\bP(\d)", lambda p: f"P{predicates[int(p[1])]}", renamed).replace(".L_x_", ".L_other_")
    renamed = re.sub(
        r"/\*([0-9a-f]{4})\*/", lambda address: f"/*{int(address[1], 16) + 0x500:04x}*/", renamed
    )
    assert compare(text, renamed).same


def test_ptx_register_names_are_no_differences(compare):
    text = xbackend.show(REFERENCE, "histogram/cuda/privatized,data=uniform", "ptx")
    renamed = (
        re.sub(r"(%[a-z]+)(\d+)\b", r"\g<1>7\2", text)
        .replace("$L__BB", "$L__CC")
        .replace("privatized", "PRIVATIZED")
    )
    assert compare(text, renamed).same
    changed = compare(text, text.replace("bar.sync", "bar.arrive"), kernel="histogram_privatized")
    assert [relation for relation, _ in differing(changed)] == ["changed"] * 2


@pytest.mark.parametrize(
    "changed", ["FFMA R10, R11, R2, R3", "FFMA R10, R10, R3, R3", "FFMA R10, R10, R2, R2"]
)
def test_a_changed_dependency_is_a_difference(compare, changed):
    diff = compare(loop_listing(CHAINS), loop_listing([*CHAINS[:6], changed, *CHAINS[7:]]))
    assert differing(diff) == [("dependency", changed)]
    assert bool(diff.regressions) == ("R11" in changed)


def test_a_branch_to_another_place_is_a_difference(compare):
    before, after = (loop_listing(["@P1 BRA `(skip)", *CHAINS[:at], "skip:", *CHAINS[at:]]) for at in (2, 4))
    assert differing(compare(before, after))[0] == ("dependency", "@P1 BRA `(skip)")


def test_an_insertion_leaves_the_rest_aligned(compare):
    diff = compare(loop_listing(CHAINS), loop_listing([*CHAINS[:8], "MOV R20, 0x1", *CHAINS[8:]]))
    assert (differing(diff), diff.regressions) == ([("added", "MOV R20, 0x1")], ())


def test_a_truncated_side_is_a_regression(compare):
    text = loop_listing(CHAINS)
    assert "warnings" in [change.topic for change in compare(text, text[:400]).regressions]


def test_the_stages_must_agree(compare):
    with pytest.raises(xbackend.UsageError, match="same stage"):
        compare(*(xbackend.show(REFERENCE, "dependent_add/cuda/asm", stage) for stage in ("ptx", "sass")))


@pytest.mark.compiles
@pytest.mark.parametrize(
    ("after", "flags", "topic", "regresses"),
    [
        ("v.x = v.x * a + 0.3f", ["--fmad=false"], "contraction", True),
        ("v.x = v.x * a + 0.3", [], "hazards", True),
        ("v.x = v.x * a + 0.3f", ["--use_fast_math"], "math mode", False),
        ("x[threadIdx.x].w = 1; v = {x[threadIdx.x].x * a + 0.3f}", [], "global load widths", True),
    ],
)
def test_real_changes_and_the_exit_status(tmp_path, after, flags, topic, regresses):
    source = (
        "__global__ void k(float4* x, float4* y, float a) "
        "{ float4 v = x[threadIdx.x]; WORK; y[threadIdx.x] = v; }"
    )
    before = nvcc(tmp_path, source.replace("WORK", "v.x = v.x * a + 0.3f")).rename(tmp_path / "before")
    done = cli_here(
        "diff", before, nvcc(tmp_path, source.replace("WORK", after), *flags), "--check", "--json"
    )
    changes = {
        change["topic"]: change["regression"]
        for change in json.loads(done.stdout)["comparisons"][0]["changes"]
    }
    assert (changes[topic], done.returncode) == (regresses, int(regresses))


@pytest.mark.compiles
def test_two_disassemblers_and_exact_division(tmp_path):
    cases = "".join(f"case {n}: x[{n}] = x[{n + 9}] / a; break;" for n in range(12))
    source = f"__global__ void k(float* x, float a, int n) {{ switch (n) {{ {cases} }} }}"
    cubin = nvcc(tmp_path, source)
    (tmp_path / "text").write_text(run_tool(find_tool("cuobjdump"), "-sass", cubin))
    assert xbackend.diff(cubin, tmp_path / "text").comparisons[0].rows == ()
    assert xbackend.analyze(cubin).kernels[0].shape.math == ("MUFU.RCP",)


def test_two_cells():
    arguments = (
        "diff",
        "--run",
        REFERENCE,
        "dependent_fma/cuda/controlled",
        f"{REFERENCE}:dependent_fma/cuda/expression",
    )
    done = cli_here(*arguments)
    assert (done.returncode, cli_here(*arguments, "--check").returncode) == (0, 1)
    assert done.stdout.index("grade (regression)") < done.stdout.index("MOV R")
    assert not xbackend.diff(arguments[4], arguments[3], run=REFERENCE).regressions


@pytest.mark.exhaustive
def test_two_runs(tmp_path):
    assert xbackend.diff(REFERENCE, REFERENCE).same
    run = xbackend.open_run(shutil.copytree(REFERENCE, tmp_path / "run"))
    store = Store(run.path)

    def retime(cell, factor, **fields):
        record = run.cell(cell)
        samples = [sample * factor for sample in record.timing.samples_us]
        store.save(replace(record, timing=summarise(samples, "cupti", "cold"), **fields))

    retime("dependent_add/cuda/asm", 1.2)
    retime("dependent_add/triton/asm", 1.002)
    retime("dependent_add/numba/asm", 0.8)
    retime("dependent_fma/cuda/asm", 1.2, device=replace(run.records[0].device, name="another GPU"))
    store.save(replace(run.cell("dependent_fma/numba/asm"), status=Status.WRONG_RESULT, timing=None))
    next((run.path / "cells").glob("independent_add-cuda-asm*")).unlink()
    found = {
        each.before.partition("@")[0]: [(change.topic, change.regression) for change in each.changes]
        for each in xbackend.diff(REFERENCE, run.path).comparisons
        if not each.same
    }
    assert found == {
        "dependent_add/cuda/asm": [("time", True)],
        "dependent_add/numba/asm": [("time", False)],
        "dependent_fma/cuda/asm": [("time, under other conditions", False)],
        "dependent_fma/numba/asm": [("status", True)],
        "independent_add/cuda/asm": [("presence", True)],
    }
