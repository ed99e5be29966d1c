"""A card's calibration with a mock clock: the model itself, with other constants, stands in for the GPU."""

import functools
import json
from dataclasses import replace
from random import Random

import pytest
from typer.testing import CliRunner

from tests.helpers import exhaustive
from xbackend.analysis.timing import fit as loops_fit
from xbackend.api import calibrate as api
from xbackend.cli.app import app
from xbackend.errors import ToolError
from xbackend.measure import card_calibration, loops
from xbackend.measure.card_calibration import accepted, calibrate_card, workload_of_probe
from xbackend.measure.card_probes import card_probes
from xbackend.model.arch import ARCHITECTURES
from xbackend.model.card import Constant
from xbackend.model.runs.ranking import summarise
from xbackend.model.runs.record import Device
from xbackend.predicting.fit import Fit, TimedWorkload, fit_card
from xbackend.predicting.timing import predict
from xbackend.toolchain.calibrations import calibration_for
from xbackend.toolchain.cards import adjusted_card, card_for_device, card_named

PCIE = Device("NVIDIA H100 PCIe", "sm_90", 114, 80 << 30, 50 << 20, "CUDA 13.0", 1755, 2039)
START = adjusted_card(PCIE)
build_probes = functools.cache(card_calibration.build_probes)


def changed(card, factors):
    made_up = {name: Constant(card.constants[name].value * each, "made up") for name, each in factors.items()}
    return replace(card, constants={**card.constants, **made_up})


@functools.cache
def workload(probe):
    return workload_of_probe(*build_probes("sm_90"), probe, START)


def timed(truth, constants):
    probes = [each for each in card_probes(START) if each.constant in constants]
    return [
        TimedWorkload(
            each.name, each.constant, workload(each), predict(workload(each), truth).predicted.time_us
        )
        for each in probes
    ]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_probe_sets_a_constant_of_its_own(arch):
    card = card_named(arch)
    named = [each.constant for each in card_probes(card) if each.constant]
    assert len(named) == len(set(named)) and set(named) <= card.constants.keys()


@pytest.mark.compiles
@pytest.mark.exhaustive
def test_a_constant_that_hides_behind_another_unit_is_not_called_measured():
    start = changed(START, {"block_start_ns": 1e-3})
    assert fit_card(start, timed(start, {"block_start_ns"})).card.constants == start.constants


@pytest.mark.compiles
@pytest.mark.exhaustive
def test_a_chase_in_l1_waits_for_l2_only_on_its_first_trip():
    (chase,) = timed(START, {"l1_latency"})
    assert max(each.waits_for_l2 for each in chase.workload.demands.values()) < 0.05


@pytest.mark.compiles
@pytest.mark.exhaustive
def test_the_constants_of_a_made_up_card_come_back(monkeypatch):
    # The probes that fill every scheduler take longest to predict, and are nearly all alike.
    full = 4 * PCIE.multiprocessors
    probes = [each for each in card_probes(START) if each.blocks != full or each.kernel in ("fp64", "read")]
    monkeypatch.setattr(card_calibration, "card_probes", lambda card: probes)
    random = Random(1)
    factors = {each.constant: random.uniform(0.75, 1.3) for each in probes if each.constant}
    truth = changed(adjusted_card(replace(PCIE, clock_mhz=1600)), factors)
    monkeypatch.setattr(card_calibration, "build_probes", build_probes)
    monkeypatch.setattr(
        card_calibration, "workload_of_probe", lambda cubin, listing, probe, card: workload(probe)
    )

    def clock(cubin, probes):
        times = (predict(workload(each), truth).predicted.time_us for each in probes)
        return [replace(summarise([each], "cupti", "cold"), clock_mhz=1600) for each in times]

    fit = calibrate_card(PCIE, "a mock clock", clock)
    card, errors = fit.card, {**fit.fitted_errors, **fit.check_errors}
    assert (card.name, card.calibrated, card.values.clock_ghz) == ("H100 PCIe", True, 1.6)
    assert max(map(abs, errors.values())) < 0.04, errors
    ratios = {name: round(card.constants[name].value / truth.constants[name].value, 2) for name in factors}
    assert (
        card.constants["l2_latency"].origin.startswith("measured: ") and 0.95 <= ratios["l2_latency"] <= 1.05
    )
    # The others were made faster than a unit in front of them, so that no time shows them.
    assert sum(abs(each - 1) <= 0.05 for each in ratios.values()) >= 0.75 * len(ratios), ratios


@pytest.mark.compiles
@pytest.mark.parametrize("arch", exhaustive("sm_80", "sm_120"))
def test_the_probes_that_differ_by_architecture_run(arch):
    card = card_named(arch)
    for probe in card_probes(card):
        if probe.kernel.startswith(("mma", "bulk")) and probe.constant:
            later = 1 + 200 / card.constants[probe.constant].value
            slower = changed(card, {probe.constant: later if "latency" in probe.constant else 0.5})
            own = workload_of_probe(*build_probes(arch), probe, card)
            assert predict(own, slower).predicted.time_us > 1.2 * predict(own, card).predicted.time_us, probe


@pytest.mark.parametrize(
    ("samples", "why_events", "cause"),
    [([1.0] * 5, "it is taken", "without CUPTI"), ([5, 6, 9, 20, 30], "", "vary by over")],
)
def test_times_that_cannot_be_trusted_give_no_card(monkeypatch, samples, why_events, cause):
    monkeypatch.setattr(card_calibration, "build_probes", lambda arch: (b"", ""))
    timing = replace(summarise(samples, "cupti", "cold"), why_events=why_events)
    with pytest.raises(ToolError, match=cause):
        calibrate_card(PCIE, "", lambda cubin, probes: [timing] * len(probes))


def test_a_bad_fit_is_refused_and_a_loose_one_gets_a_wider_band():
    with pytest.raises(ToolError, match=r"probes by 25% on average \(barrier: -50%"):
        accepted(Fit(START, {"branch": 0, "barrier": -0.5}, {}), "")
    with pytest.raises(ToolError, match="checks by 90%"):
        accepted(Fit(START, {}, {"copy": 0.9}), "")
    assert accepted(Fit(START, {}, {"copy": 0.01}), "").card.error == card_named("h100").error
    assert accepted(Fit(START, {}, {"copy": -0.29}), "").card.error == max(0.41, card_named("h100").error)
    assert accepted(Fit(card_named("l4"), {}, {}), "").card.error > card_named("h100").error


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    """`calibrate` on a GPU whose two fits the test chooses."""
    fits = {
        "loops": calibration_for("sm_90"),
        "card": accepted(Fit(START, {"branch": 0.01}, {"copy": 0.1}), ""),
    }

    def ask_once(*_, meanwhile):
        meanwhile()
        if isinstance(fits["card"], Exception):
            raise fits["card"]
        return fits["card"]

    monkeypatch.setenv("XBACKEND_CALIBRATIONS", str(tmp_path))
    monkeypatch.setattr(api, "required_gpu", lambda purpose: PCIE)
    monkeypatch.setattr(api, "ask_once", ask_once)
    monkeypatch.setattr(loops, "build_loops", lambda bodies, arch: [])
    monkeypatch.setattr(loops, "measure_loops", lambda built: {})
    monkeypatch.setattr(loops_fit, "fit", lambda *_: fits["loops"])
    return fits


def test_calibrate_stores_a_card_that_the_gpu_then_gets(pretend, tmp_path):
    text = CliRunner().invoke(app, ["calibrate"], catch_exceptions=False).stdout
    assert "reported by the device" in text and "'H100 PCIe'" in " ".join(text.split())
    data = json.loads(CliRunner().invoke(app, ["calibrate", "--json"], catch_exceptions=False).stdout)
    assert (data["file"], data["card"]["file"]) == (
        f"{tmp_path}/sm_90.json",
        f"{tmp_path}/card-h100-pcie.json",
    )
    assert card_for_device(PCIE) == pretend["card"].card and data["costs"]


def test_one_bad_fit_does_not_lose_the_other(pretend, tmp_path):
    good, pretend["card"] = pretend["card"], ToolError("it is far off")
    with pytest.raises(ToolError, match=r"it is far off, so no card was stored; .*sm_90\.json was stored"):
        api.calibrate(tmp_path / "one")
    pretend.update(card=good, loops=replace(pretend["loops"], mean_error=0.2))
    with pytest.raises(ToolError, match=r"loops by 20% on average.*card-h100-pcie\.json was stored"):
        api.calibrate(tmp_path / "other")
    stored = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.json"))
    assert stored == ["one/sm_90.json", "other/card-h100-pcie.json"]
