import itertools
import json
import subprocess
import sys
from functools import partial

import pytest
import torch
from cuda.bindings.driver import CUfunction_attribute

import xbackend
from tests.helpers import ROOT, cli, nvcc
from xbackend.measure import driver
from xbackend.measure.device import attribute, find_device
from xbackend.measure.own_kernels import keep_busy
from xbackend.measure.timer import Rival, Timer
from xbackend.model.code.occupancy import occupancy

pytestmark = pytest.mark.gpu
COUNTED_RUN = partial(xbackend.run, ncu=True)
MOST_DYNAMIC_SHARED = CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


def require_counters(run):
    why = "; ".join(f"{each.key.name}: {each.why_no_profile}" for each in run.records if each.why_no_profile)
    if "not found" in why or "may not read" in why:
        pytest.skip(why)
    assert not why


def test_occupancy_equals_the_drivers(tmp_path):
    shapes = list(itertools.product((1, 20, 50, 110, 200), (0, 3000, 40000), (0, 5, 15)))
    kernels = (
        f"""extern "C" __global__ void k{number}(volatile float* x) {{
          __shared__ volatile char tile[{shared + 1}];
          float held[{live}];
          if ({shared}) tile[threadIdx.x] = x[0];
          _Pragma("unroll") for (int i = 0; i < {live}; ++i) held[i] = x[i];
          asm volatile("bar.sync {barrier};");
          _Pragma("unroll") for (int i = 0; i < {live}; ++i) x[i] = held[{live} - 1 - i];
        }}"""
        for number, (live, shared, barrier) in enumerate(shapes)
    )
    arch = find_device().arch
    cubin, wrong, limiters = nvcc(tmp_path, "\n".join(kernels), arch=arch), [], set()
    with driver.primary_context():
        module, most = driver.Module(cubin.read_bytes()), attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        for kernel in xbackend.analyze(cubin).kernels:
            function, static = (
                module.function(kernel.name),
                kernel.resources.shared_bytes,
            )
            driver.call("cuFuncSetAttribute", function, MOST_DYNAMIC_SHARED, most - static)
            for threads, dynamic in itertools.product(
                (32, 64, 96, 200, 256, 640, 1024), (0, 1, 7000, 50000, most - static)
            ):
                ours = occupancy(
                    arch, threads, kernel.resources.registers, static + dynamic, kernel.shape.barriers
                )
                theirs = driver.call(
                    "cuOccupancyMaxActiveBlocksPerMultiprocessor", function, threads, dynamic
                )
                limiters.update(ours.limiters)
                wrong += [(kernel.resources, dynamic, ours, theirs)] * (ours.blocks != theirs)
    assert wrong[:5] == [] and limiters >= {"threads", "registers", "shared memory", "blocks"}


@pytest.mark.alone(
    work=partial(COUNTED_RUN, suite=ROOT / "tests/suites/access", backends="cuda", predict=False)
)
def test_the_static_rules_agree_with_the_hardwares_counters(done_alone):
    run = done_alone
    require_counters(run)
    rules, found = {"uncoalesced", "bank-conflict"}, {}
    for record in run.records:
        (profile,) = record.profiles
        found[record.key.variant] = [
            rules & {each.rule for each in record.hazards},
            rules & {each.name for each in profile.symptoms},
        ]
        (load,) = (each for each in record.artifacts[0].shape.accesses_of("global") if each.kind == "load")
        if load.lane_stride is not None:
            assert profile.load_sectors_per_request == max(1, min(32, abs(load.lane_stride))), (
                record.key.variant
            )
        assert record.timing.method == "cupti" and None not in (profile.eligible_warps, profile.issue_percent)
    assert {name: pair for name, pair in found.items() if pair[0] != pair[1]} == {}
    assert sum(bool(static) for static, _ in found.values()) == 6
    assert (
        "pad each shared row" in str(run)
        and "under the profiler" in cli("show", run.path, "access/cuda/column").stdout
    )


@pytest.mark.alone(
    work=partial(
        COUNTED_RUN,
        "gelu",
        variants="tuned,compiled,eager",
        settings={"dtype": "float32", "n": 2**20},
        predict=False,
    )
)
def test_counters_of_every_backend(done_alone):
    run = done_alone
    require_counters(run)
    for record in run.records:
        assert [each.registers for each in record.profiles] == [
            max(16, each.registers) for each in record.launches
        ], str(record.key)


def test_a_cell_has_all_its_times_and_explanations(tmp_path):
    run = xbackend.run(
        ["gelu", "dependent_fma"], backends="numba", settings={"dtype": "float32", "n": 2**20}, out=tmp_path
    )
    frame = xbackend.load(run)
    assert (
        frame[["time_us", "time_low_us", "warm_us", "host_us", "roofline_share", "occupancy"]]
        .notna()
        .all()
        .all()
    )
    chains = frame[frame.probe == "dependent_fma"]
    assert len(chains) == 3 and chains[["predicted_cycles", "cycles_per_trip"]].notna().all().all()
    assert all(record.timing.l2 == "cold" and record.warm_timing.l2 == "warm" for record in run.records)
    assert all(record.artifacts[0].occupancy == record.launches[0].occupancy for record in run.records)
    assert all(sign in str(run) for sign in ("/trip", "of roof", "The roofs, as measured", "host"))


def test_events_stand_in_and_another_process_is_reported():
    holder = [sys.executable, "-c", "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        keep_busy(1000)
        (timed,) = Timer(find_device().l2_bytes, "it is taken").time([Rival(lambda: keep_busy(70_000_000))])
        other.communicate(b"\n")
    timing = timed.timing
    assert (timing.method, timing.why_events, len(timing.samples_us)) == ("events", "it is taken", 5)
    assert timing.other_processes >= 1 and timing.clock_mhz and timing.median_us >= 70_000


def test_limits_and_calibrate(tmp_path):
    limits = json.loads(cli("limits", "--json").stdout)
    assert {"copy_gb_s", "fp32_gflops", "tensor_gflops"} < limits.keys() and min(limits.values()) > 0
    done = cli("calibrate", "--out", tmp_path)
    stored = json.loads((tmp_path / f"{find_device().arch}.json").read_text())
    assert (done.returncode, stored["gpu"], "MUFU" in done.stdout) == (0, torch.cuda.get_device_name(), True)
    (card,) = (json.loads(path.read_text()) for path in tmp_path.glob("card-*.json"))
    values = {name: each["value"] for name, each in card["constants"].items()}
    assert card["calibrated"] and values["multiprocessors"] == find_device().multiprocessors
    assert sum(each["origin"].startswith("measured") for each in card["constants"].values()) >= 30
    assert 0.7 < values["dram_read_share"] <= 1 and 15 < values["shared_latency"] < values["l2_latency"]
