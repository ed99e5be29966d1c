"""The benchmark of predicted times, with a mock in the GPU's place."""

import contextlib
import math
from collections import Counter
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest

from benchmarks.counts.build import write_plan
from benchmarks.counts.cases import Case, below, normal, zeros
from benchmarks.counts.kernels.in_cuda import covering, launch, with_cubins
from benchmarks.times import comparison, launcher, measuring, predictions
from benchmarks.times.build import MODULES, families_of
from benchmarks.times.comparison import Selection, compare
from benchmarks.times.plan import ROLES, Measured, Measurement, Role, Roles, Set, read_measured
from benchmarks.times.predictions import Prediction
from benchmarks.times.scores import Outcome, PairOutcome, regret, time_targets
from xbackend.measure import timer
from xbackend.model import codec
from xbackend.model.code.cost import Limiter, PredictedTime
from xbackend.model.runs.ranking import summarise
from xbackend.model.runs.record import Device

H200 = Device("NVIDIA H200", "sm_90", 132, 140 << 30, 60 << 20, "CUDA 13.0")
SOURCE = """
__global__ void pick(const short* x, const int* at, short* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[at[i]];
}
"""


def outcome(predicted_us, measured_us, group=0, **prices):
    time = predicted_us and PredictedTime(
        gpu="", calibrated=True, time_us=predicted_us, error=0.2, limiter=Limiter.DRAM
    )
    prediction = Prediction(time, measured_us / 2, "" if time else "it crashed", **prices)
    return Outcome("", "cuda", Role("spill", Set.HELD_OUT, group), Measurement(measured_us), prediction)


def test_a_miss_a_crash_and_a_wrong_choice_all_count():
    outcomes = [outcome(110, 100), outcome(90, 150), outcome(10, 10, 1), outcome(None, 20, 1)]
    scores = [round(each.measured, 1) for each in time_targets(outcomes, is_calibrated=True)]
    assert scores == [4, 1, 37.5, 25, 50, 50, 50]
    assert regret([outcome(5, 10), outcome(5, 30)]) == 3


@pytest.mark.parametrize(
    ("fixed_us", "saves_us", "leading", "is_right", "misleads"),
    [
        (60, 55, "spill", True, False),
        (60, 65, "spill", False, False),
        (60, 20, "spill", False, False),
        (60, None, "", False, False),
        (101, 1, "", True, False),
        (99, 10, "spill", False, True),
        (99, 10, "another", False, False),
    ],
)
def test_a_price_is_held_against_the_measured_saving(fixed_us, saves_us, leading, is_right, misleads):
    faulty = outcome(100, 100, savings_us=(("another", 40), ("spill", saves_us)), leading=leading)
    pair = PairOutcome(faulty, outcome(None, fixed_us))
    assert (pair.is_right, pair.misleads) == (is_right, misleads)


@pytest.mark.parametrize(
    ("its_set", "reveal", "is_listed", "status"),
    [(Set.PAIRS, False, True, 0), (Set.HELD_OUT_PAIRS, False, False, 1), (Set.HELD_OUT_PAIRS, True, True, 1)],
)
def test_only_held_out_pairs_fail_the_benchmark_and_they_are_listed_on_request(
    its_set, reveal, is_listed, status, tmp_path, monkeypatch, capsys
):
    write_plan(tmp_path, 1, [(launch("secret", 1, 32), b"")] * 2)
    (tmp_path / ROLES).write_text(codec.dumps(Roles("sm_90", (Role("spill", its_set, 0),) * 2)))
    measured = Measured(H200, "today", {"0": Measurement(100.0), "1": Measurement(60.0)})
    (tmp_path / "measured-h200.json").write_text(codec.dumps(measured))
    priced = []

    def prediction_of(folder, card, any_simulator, index, is_faulty):
        priced.append(is_faulty)
        return outcome(100, 100, savings_us=(("spill", 5),)).prediction

    monkeypatch.setattr(comparison, "prediction_of", prediction_of)
    assert compare(tmp_path, Selection(list(Set), reveal=reveal), "h200") == status
    printed = capsys.readouterr().out
    assert priced == [True, False] and "% of savings right" in printed
    assert ("secret" in printed) == ("saves 40.0 of 100.0 us" in printed) == is_listed


def test_a_page_of_nsight_compute_gives_bytes():
    page = """==PROF== Connected
"ID","dram__bytes_read.sum","dram__bytes_write.sum","lts__t_sectors_srcunit_tex.sum"
"","byte","byte","sector"
"0","1,000","24","3"
"""
    assert measuring.traffic_in(page) == [(1024, 96)]


@pytest.mark.exhaustive
def test_the_held_out_set_is_large_and_of_every_kind_and_a_seed_changes_it():
    families = {module: families_of(Set.HELD_OUT, module) for module in MODULES}
    kinds = Counter(f.kind for own in families.values() for f in own for group in f.draw(1) for _ in group)
    assert kinds.total() >= 200 and len(kinds) == 7 and all(families.values())
    one = families["cuda_memory"][0]
    assert list(one.draw(1)) == list(one.draw(1)) != list(one.draw(2))


@pytest.mark.exhaustive
@pytest.mark.parametrize("its_set", [Set.MENDING, Set.HELD_OUT])
def test_the_driver_accepts_the_grids_of_each_family_at_its_largest(its_set, monkeypatch):
    from benchmarks.counts.kernels import in_numba, in_triton

    monkeypatch.setattr(in_numba, "launch", lambda _, __, size, block, *___: (covering("", size, block), b""))
    monkeypatch.setattr(in_triton, "launch", lambda _, __, grid, *___, **____: (launch("", grid, 32), b""))
    refused = set()
    for family in (each for module in MODULES for each in families_of(its_set, module)):
        largest = max([family.largest, *family.longer])
        for each in (one for seed in range(20) for one in family.configurations(largest, Random(seed))):
            sizes = (each if isinstance(each, Case) else each("sm_90")[0]).configuration
            if max(sizes.grid[1:]) > 65_535 or math.prod(sizes.block) > 1024:
                refused.add(family.configurations.__name__)
    assert not refused


@pytest.mark.exhaustive
def test_no_family_is_in_both_sets():
    mending, held_out = (
        {each.configurations.__name__.lstrip("_") for module in MODULES for each in families_of(one, module)}
        for one in (Set.MENDING, Set.HELD_OUT)
    )
    assert mending and held_out and not mending & held_out


@pytest.mark.exhaustive
@pytest.mark.compiles
def test_a_folder_is_measured_past_a_fault_and_scored_from_its_recordings(tmp_path, monkeypatch, capsys):
    import torch

    (source := tmp_path / "pick.cu").write_text(SOURCE)
    values = (
        normal(1_100_000, dtype="float16"),
        below(500, 4096, fill="sorted"),
        zeros(4096, dtype="int16"),
        4096,
    )
    built = with_cubins(source, [covering("pick", 4096, block, *values) for block in (32, 64, 128)], "sm_90")
    plan = write_plan(tmp_path, 1, built)
    (tmp_path / ROLES).write_text(codec.dumps(Roles("sm_90", (Role("streaming", Set.MENDING, 0),) * 3)))
    lost = []

    def bound_launch(module, kernel, configuration, arguments):
        wanted = plan.arguments([each.configuration for each in plan.cases].index(configuration))
        assert [each.numpy().tobytes() for each in arguments[:3]] == [each.tobytes() for each in wanted[:3]]

        def start():
            if configuration.threads == 64:
                lost.append(RuntimeError("an illegal access"))
                raise lost[-1]
            assert not arguments[2].any()
            arguments[2] += 1

        return start

    def device_times(rivals, l2, rule):
        rivals[0].reset()
        rivals[0].call()
        return [SimpleNamespace(timing=replace(summarise([2.0], "cupti", l2), other_processes=1))]

    def call(name):
        if lost:
            raise lost.pop()

    def process(tool, mode, path, indices, deadline):
        with contextlib.suppress(RuntimeError):
            launcher.time_launches(path, deadline, indices)

    nothing = contextlib.nullcontext
    for name, mock in {
        "bound_launch": bound_launch,
        "call": call,
        "Module": len,
        "tracing": nothing,
        "primary_context": nothing,
    }.items():
        monkeypatch.setattr(launcher, name, mock)
    monkeypatch.setattr(timer, "Timer", lambda *_: SimpleNamespace(device_times=device_times))
    monkeypatch.setattr(torch.Tensor, "cuda", lambda self: self)
    monkeypatch.setattr(measuring, "find_device", lambda: H200)
    monkeypatch.setattr(measuring, "_launch", process)
    timed = Measurement(2.0, doubt="another process used the GPU")
    measured = read_measured(measuring.measure(tmp_path)).launches
    assert measured == {"0": timed, "1": Measurement(failure="an illegal access"), "2": timed}

    capsys.readouterr()
    compare(tmp_path, Selection(list(Set)))
    printed = capsys.readouterr().out
    assert "H200 (from published figures)" in printed and "failed on the GPU: an illegal access" in printed
    assert "met        0.000  launches with no prediction" in printed and "% mean error (0 to 20)" in printed
    monkeypatch.setattr(predictions, "run_launch", None)
    monkeypatch.setattr(predictions, "workload_of", None)
    compare(tmp_path, Selection(list(Set)))
    assert capsys.readouterr().out == printed
