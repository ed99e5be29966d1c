"""The matmul probe: its reference on the CPU, and its kernels' code."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import xbackend
from benchmarks.matmul import INSTRUCTIONS, instructions, opcodes, speeds
from tests.kernels.test_probes import SUITE, filled
from tests.page_helpers import reference
from xbackend.errors import Unsupported, UsageError, WrongResult
from xbackend.judge.verify import verify
from xbackend.model.runs.key import CellKey


def checker(dtype, k, m=32, n=48):
    probe, p, t = filled("matmul", dtype=dtype, m=m, n=n, k=k)
    return t, lambda c: verify({"c": c.to(t.c.dtype)}, probe.reference(p, t), probe.tolerance(p))


def summed(a, b, dtype, depth):
    """As a kernel does it: one running sum, which is rounded after each `depth` terms."""
    total = torch.zeros(len(a), b.shape[1], dtype=dtype)
    for left, right in zip(a.double().split(depth, 1), b.double().split(depth), strict=True):
        total = (total + left @ right).to(dtype)
    return total


@settings(max_examples=12)
@given(st.sampled_from(["float32", "float16"]), st.integers(1, 32), st.data())
def test_float32_sums_pass_and_one_dropped_term_fails(dtype, tiles, data):
    t, check = checker(dtype, 64 * tiles)
    product = summed(t.a, t.b, torch.float32, depth=1)
    check(product)
    term = data.draw(st.integers(0, 64 * tiles - 1))
    with pytest.raises(WrongResult):
        check(product - t.a[:, term, None].float() * t.b[term].float())


@pytest.mark.parametrize("k", [64, 4096, 2**14])
def test_tf32_inputs_fail(k):
    t, check = checker("float32", k)
    # TF32 has the ten fraction bits of float16.
    with pytest.raises(WrongResult):
        check(t.a.half().double() @ t.b.half().double())


@pytest.mark.parametrize("k", [64, 4096, 2**14])
def test_float16_sums_fail(k):
    t, check = checker("float16", k)
    with pytest.raises(WrongResult):
        check(summed(t.a, t.b, torch.float16, depth=16))


def test_the_reference_comes_in_pieces_that_cover_the_product():
    t, check = checker("float32", 2**14, m=1025, n=2)
    assert check(t.a @ t.b).relative_l2_error < 1e-5


@pytest.mark.parametrize(("name", "size", "advice"), [("m", 1, 256), ("n", 4097, 4352), ("k", 96, 128)])
def test_partial_tiles_are_refused_with_a_size_that_works(name, size, advice, tmp_path):
    with pytest.raises(UsageError, match=f"{name} must be a multiple of .* such as {advice}"):
        xbackend.run("matmul", settings={name: size}, gpu=False, out=tmp_path)


def test_the_baseline_has_full_precision_and_restores_the_settings(monkeypatch):
    own, seen = torch.backends.cuda.matmul, []

    def state():
        return own.fp32_precision, own.allow_fp16_reduced_precision_reduction, own.allow_fp16_accumulation

    monkeypatch.setattr(torch, "matmul", lambda a, b, out: seen.append(state()))
    launch = SUITE.launch(
        CellKey("matmul", "library", "cublas", "sm_90", {"dtype": "float32", "m": 256, "n": 256, "k": 64})
    )
    precision, _, accumulation = state()
    own.fp32_precision, own.allow_fp16_accumulation = "tf32", True
    try:
        launch.kernel(*launch.args)
        assert (seen, state()) == ([("ieee", False, False)], ("tf32", True, True))
    finally:
        own.fp32_precision, own.allow_fp16_accumulation = precision, accumulation


# Two tiles for each persistent block, and more steps than stages.
SMALL = {"m": 256, "n": 512, "k": 320}
HOPPER = {"HGMMA", "UTMALDG"}
# The cells that hold most of each frontend's code, and the instructions that set them apart.
CELLS = {
    "cuda/transposed": {"LDGSTS"},
    "cuda/tensor": {"LDGSTS", "HMMA", "LDSM"},
    "cuda/persistent": {*HOPPER, "USETMAXREG"},
    "cuda/clustered": {*HOPPER, "USETMAXREG", "UTMASTG"},
    "triton/pipelined": {"LDGSTS"},
    "triton/transposed": {"LDGSTS"},
    "triton/specialized": {*HOPPER, "USETMAXREG", "UTMASTG"},
    "triton/overlapped": {*HOPPER, "UTMASTG"},
    "gluon/transposed": {"LDGSTS"},
    "gluon/persistent": {*HOPPER, "USETMAXREG", "LDSM"},
    "gluon/overlapped": {*HOPPER, "USETMAXREG", "UTMASTG"},
    "numba/transposed": {"LDGSTS"},
    "numba/tensor": {"LDGSTS", "HMMA", "LDSM"},
    "numba/tma": HOPPER,
    "numba/clustered": {*HOPPER, "USETMAXREG", "UTMASTG"},
}
# Triton neither pads nor swizzles the tile of A that it transposes.
COMPILERS_OWN = {"triton/transposed": {"bank-conflict"}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    cells = [cell.split("/") for cell in CELLS]
    return {
        backend: xbackend.run(
            "matmul",
            backends=backend,
            variants=[variant for owner, variant in cells if owner == backend],
            settings=SMALL,
            archs="sm_90",
            gpu=False,
            predict=False,
            jobs=1,
            out=tmp_path_factory.mktemp(backend),
        )
        for backend in dict(cells)
    }


@pytest.mark.exhaustive
@pytest.mark.compiles
@pytest.mark.parametrize("cell", CELLS)
def test_a_rung_is_right_and_has_its_instructions_and_no_hazard_of_its_own(runs, cell):
    run = runs[cell.partition("/")[0]]
    record = run.cell(f"matmul/{cell}")
    (artifact,) = record.artifacts
    assert (record.simulated.outcome, record.simulated.is_analysed_code) == ("verified", True)
    assert (record.grade, artifact.ptx_verdict.grade) == ("stable", "stable")
    assert {each.rule for each in record.hazards} <= COMPILERS_OWN.get(cell, set())
    assert "unknown" not in {*artifact.shape.families, *artifact.ptx_shape.families}
    assert opcodes(run, record) & set(INSTRUCTIONS) == CELLS[cell]


@pytest.mark.exhaustive
@pytest.mark.compiles
def test_the_benchmark_counts_the_cells_with_each_instruction(runs):
    counts = {target.name.rpartition(" ")[2]: target.measured for target in instructions(runs["cuda"])}
    assert (counts["HGMMA"], counts["LDGSTS"], counts["UTMASTG"]) == (2, 2, 1)


def test_the_benchmark_sets_each_frontends_best_against_cublas_of_the_same_type():
    records = [each for each in reference().records if each.key.probe == "matmul"]
    times = {(each.key.name, each.key.parameters["dtype"]): each.timing for each in records if each.timing}
    found = {target.name.partition(":")[0]: target.measured for target in speeds(records)}
    own = {name: timing.median_us for (name, dtype), timing in times.items() if dtype == "float32"}
    best = min((name for name in own if "/cuda/" in name), key=own.get)
    expected = own["matmul/library/cublas"] / own[best]
    assert found[f"4096^3 float32, cuda {best.rpartition('/')[2]}"] == pytest.approx(expected)
    without = [each for each in records if each.key.backend != "numba"]
    assert [target.met for target in speeds(without) if "numba untimed" in target.name] == [False, False]


@pytest.mark.parametrize("arch", ["sm_80", "sm_100", "sm_120"])
def test_warpgroup_products_are_unsupported_on_other_architectures(arch):
    with pytest.raises(Unsupported, match="written for sm_90a"):
        SUITE.launch(CellKey("matmul", "cuda", "clustered", arch, {"dtype": "float16", **SMALL}))
