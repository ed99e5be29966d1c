import numpy as np
import pytest
import torch

from benchmarks.times.build import build
from benchmarks.times.measuring import measure
from benchmarks.times.plan import Set, read_measured
from tests.helpers import nvcc
from xbackend.measure.device import find_device
from xbackend.measure.driver import Module
from xbackend.measure.launches import bound_launch, cold_timing, tiled_on_gpu
from xbackend.measure.timer import Timer
from xbackend.simulating.configuration import Configuration
from xbackend.toolchain.cards import card_for_device

pytestmark = pytest.mark.gpu
COUNT = 'extern "C" __global__ void count(int* counts, int step) { counts[threadIdx.x] += step; }'


def test_the_device_reports_what_its_card_says():
    device = find_device()
    values = card_for_device(device).values
    assert device.dram_gb_s == pytest.approx(values.dram_gb_s, rel=0.05)
    assert device.clock_mhz == pytest.approx(1e3 * values.clock_ghz, rel=0.2)


def test_each_sample_starts_from_the_same_data(tmp_path):
    device, arguments = find_device(), [tiled_on_gpu(np.arange(3, dtype=np.int32), 32), np.int32(10)]
    module = Module(nvcc(tmp_path, COUNT, arch=device.arch).read_bytes())
    launch = bound_launch(module, "count", Configuration((1, 1, 1), (32, 1, 1)), arguments)
    timing = cold_timing(Timer(device.l2_bytes, "not traced"), launch, arguments)
    assert len(timing.samples_us) >= 5 and torch.equal(arguments[0].cpu(), torch.arange(32).int() % 3 + 10)


def test_the_benchmark_times_its_launches_and_resumes(tmp_path):
    build(tmp_path, 1, find_device().arch, [Set.MENDING])
    first = read_measured(measure(tmp_path, seconds=20)).launches
    later = read_measured(measure(tmp_path, seconds=20)).launches
    assert first and first.items() <= later.items()
    assert [
        each for each in later.values() if not each.time_us or each.failure or "events" in each.doubt
    ] == []
