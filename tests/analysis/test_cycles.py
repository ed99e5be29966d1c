"""The static cycle model. benchmarks/cycles.py holds it against a GPU."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import xbackend
from tests.helpers import REFERENCE, ROOT, cli, nvcc, reference_run, sass_function
from xbackend.analysis.code import study
from xbackend.analysis.shape import shape_of
from xbackend.analysis.timing.fit import fit
from xbackend.measure.calibration_loops import calibration_bodies
from xbackend.measure.loops import build_loops
from xbackend.model.code.calibration import Calibration, Cost
from xbackend.toolchain.calibrations import calibration_for, save_calibration

# Round figures of no real GPU, so that each test's sum can be done by hand.
MADE_UP = Calibration(
    "sm_90",
    "made up",
    costs={
        "FP32": Cost(),
        "ALU": Cost(interval=2),
        "MUFU": Cost(interval=8, latency=20, read_latency=10),
        "LDS.32": Cost(interval=2, latency=30),
    },
    branch=10,
    longest_loop=1000,
    conflict=2,
)


def predicted(lines, calibration=MADE_UP, before=()):
    """Each line is a stall count or a whole control code, and an instruction."""
    rows = [*before, "top:", *lines, "1 @P0 BRA `(top)", "1 EXIT"]
    text = ["Function:kernel"]
    for row in rows:
        code, _, instruction = row.partition(" ")
        text.append(
            row
            if row.endswith(":")
            else f"{code if ':' in code else f'--:-:-:-:{int(code):x}'}\t{instruction};"
        )
    return shape_of(study(sass_function("\n".join(text))), calibration).loops[0].prediction


@pytest.mark.parametrize(
    ("lines", "cycles", "limiter"),
    [
        (["4 FADD R0, R0, R1"] * 8, 32 + 10, "dependency"),
        ([f"1 FADD R{2 * k}, R{2 * k}, R1" for k in range(32)], 32 + 10, "issue"),
        (["1 FADD R0, R0, R1"], 1 + 10, "branch"),
        ([f"2 LOP3.LUT R{2 * k}, R{2 * k}, R1, RZ, 0x3c, !PT" for k in range(16)], 32 + 10, "alu pipe"),
        # A wait for the result, and one for the source to be read.
        (["--:-:0:-:1 MUFU.EX2 R0, R0", "01:-:-:-:1 FADD R0, R0, R1"], 21 + 10, "scoreboard"),
        (["--:0:-:-:1 MUFU.EX2 R2, R0", "01:-:-:-:1 FADD R0, R0, R1"], 11 + 10, "scoreboard"),
        # Nobody waits for these, so they run at their unit's pace.
        ([f"1 MUFU.EX2 R{k}, R20" for k in range(8)], 64, "xu pipe"),
        # Three registers of one bank take three cycles; the reuse cache saves two of them.
        ([f"1 FFMA R{2 * k}, R40, R42, R{2 * k}" for k in range(16)], 15 * 3 + 1 + 10, "register banks"),
        ([f"1 FFMA R{2 * k}, R40.reuse, R42.reuse, R{2 * k}" for k in range(16)], 16 + 10, "issue"),
    ],
)
def test_each_limiter(lines, cycles, limiter):
    found = predicted(lines)
    assert (found.cycles, found.limiter, found.why_bound) == (cycles, limiter, "")
    assert sum(found.parts.values()) == cycles


def test_the_critical_instruction_is_the_one_that_is_waited_for():
    found = predicted(["2 FADD R4, R4, R1", "--:-:0:-:1 MUFU.EX2 R0, R0", "01:-:-:-:1 FADD R0, R0, R1"])
    assert found.critical[0].text.startswith("MUFU") and found.calibrated_on == "made up"


@pytest.mark.parametrize(("shift", "extra"), [(2, 0), (3, 2), (7, 62)])
def test_a_bank_conflict_costs_its_passes(shift, extra):
    address = ["1 S2R R2, SR_TID.X", f"1 SHF.L.U32 R2, R2, {shift:#x}, RZ"]
    found = predicted(["--:-:0:-:1 LDS R0, [R2]", "01:-:-:-:1 FADD R4, R0, R5"], before=address)
    assert (found.cycles, found.why_bound) == (41 + extra, "")


@pytest.mark.parametrize(
    ("lines", "calibration", "why", "cycles"),
    [
        (
            ["--:-:0:-:1 LDG.E R0, [R2.64]", "01:-:-:-:1 FADD R4, R0, R5"],
            MADE_UP,
            "global or local memory",
            41,
        ),
        (["--:-:0:-:1 MUFU.EX2 R0, R0", "01:-:-:-:4 FADD R0, R0, R1"], None, "no architecture", 6),
        (["--:-:0:-:1 SHFL.BFLY PT, R0, R0, 0x1, 0x1f"], MADE_UP, "SHFL.BFLY is not calibrated", 11),
        (["1 BAR.SYNC 0x0"], MADE_UP, "BAR waits", 11),
        (["1 @P1 BRA `(skip)", "9 FADD R0, R0, R1", "skip:", "2 FADD R2, R2, R1"], MADE_UP, "branches", 13),
        (["--:-:0:-:1 LDS R0, [R0]"], MADE_UP, "may conflict", 11),
    ],
)
def test_a_bound_is_called_one(lines, calibration, why, cycles):
    found = predicted(lines, calibration)
    assert (why in found.why_bound, found.cycles) == (True, cycles), found


INSTRUCTIONS = st.sampled_from(
    ["FADD R0, R0, R2", "FFMA R1, R3, R5, R1", "MUFU.EX2 R6, R6", "IADD3 R8, R8, 0x1, RZ"]
)


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from("-01"), st.integers(1, 15), INSTRUCTIONS),
        min_size=1,
        max_size=12,
    )
)
def test_no_calibration_gives_less_than_the_stalls_or_more_than_a_calibration(rows):
    lines = [f"{wait or '--':0>2}:-:{barrier}:-:{stall:x} {text}" for wait, barrier, stall, text in rows]
    assert predicted(lines, None).cycles == sum(row[2] for row in rows) + 1 < predicted(lines).cycles


def test_the_reference_runs_chains_are_predicted():
    """Their cycles were measured on a GPU, and no chain probe calibrates the model."""
    records = [each for each in reference_run().records if "cycles_per_trip" in each.metrics]
    assert len(records) == 54
    for record in records:
        (kernel,) = xbackend.analyze(REFERENCE / record.artifacts[0].files["sass"]).kernels
        loop = kernel.shape.main_loop
        assert loop.cycles == pytest.approx(record.metrics["cycles_per_trip"], rel=0.05), str(record.key)
        assert not loop.prediction.why_bound


@pytest.mark.compiles
def test_fitting_finds_the_costs_that_made_the_measurements():
    bodies = {
        name: body
        for name, body in calibration_bodies().items()
        if name.split()[0] in ("mufu", "shfl", "ffma")
    }
    codes = {loop.name: study(loop.function) for loop in build_loops(bodies, "sm_90")}
    costs = {
        "MUFU": Cost(interval=11, latency=29),
        "SHFL": Cost(interval=7, latency=41),
        "ALU": Cost(2),
        "FP32": Cost(),
    }
    truth = replace(MADE_UP, branch=13, costs=costs)
    found = fit(
        codes, {name: shape_of(code, truth).loops[0].cycles for name, code in codes.items()}, Calibration()
    )
    assert found.branch == 13 and found.worst_error < 0.001
    assert [(found.costs[kind].interval, found.costs[kind].latency) for kind in ("MUFU", "SHFL")] == [
        (11, 29),
        (7, 41),
    ]


def test_the_shipped_calibration_states_its_origin_and_all_its_probes():
    shipped = calibration_for("sm_90a")
    assert "H100" in shipped.gpu and shipped.created and shipped.versions["nvcc"]
    assert shipped.probes.keys() == calibration_bodies().keys() and shipped.mean_error < 0.01


@pytest.mark.exhaustive
@pytest.mark.compiles
def test_a_users_calibration_is_used_and_a_bad_one_is_named(tmp_path):
    source = """__global__ void k(float* x, int n) {
      float v = x[threadIdx.x];
      _Pragma("unroll 1") for (int i = 0; i < n; ++i) v = __sinf(v) * v;
      x[threadIdx.x] = v;
    }"""
    cubin, folder = nvcc(tmp_path, source, arch="sm_86"), tmp_path / "calibrations"

    def analysed():
        done = cli("analyze", cubin, "--json", XBACKEND_CALIBRATIONS=folder)
        return json.loads(done.stdout)["kernels"][0]["loops"][0], done.stderr

    bound, _ = analysed()
    assert bound["cycles_is_bound"] and bound["prediction"]["why_bound"] == "sm_86 is not calibrated"
    path = save_calibration(replace(MADE_UP, arch="sm_86"), folder)
    loop, _ = analysed()
    assert loop["cycles"] > bound["cycles"] and not loop["cycles_is_bound"]
    for text, cause in (("{", "skipped the calibration"), ('{"format": 99}', "upgrade xbackend")):
        path.write_text(text)
        loop, said = analysed()
        assert loop == bound and cause in said


def test_stored_calibrations_of_each_format_open_whole(monkeypatch):
    folder = ROOT / "tests/stored/calibration-1"
    monkeypatch.setenv("XBACKEND_CALIBRATIONS", str(folder))
    stored, opened = json.loads((folder / "sm_90.json").read_text()), calibration_for("sm_90")
    assert (opened.created, opened.probes, opened.branch) == (
        stored["created"],
        stored["probes"],
        stored["branch"],
    )
    assert all(vars(opened.costs[kind]).items() >= cost.items() for kind, cost in stored["costs"].items())


@pytest.mark.parametrize("command", ["calibrate", "limits"])
def test_measuring_the_machine_needs_a_gpu(command):
    done = cli(command, CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, f"{command} needs a GPU" in done.stderr) == (2, True)
