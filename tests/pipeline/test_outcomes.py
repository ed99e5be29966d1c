"""What a GPU worker reports, entered in records. The launches are made up, and the code is real."""

import pytest

import xbackend
from tests.helpers import nvcc
from xbackend.isa.cubin import code_sha256
from xbackend.model.runs.key import CellKey
from xbackend.model.runs.ranking import summarise
from xbackend.model.runs.record import Check, KernelLaunch, Record, Status
from xbackend.pipeline.outcomes import completed
from xbackend.pipeline.store import Store
from xbackend.profiling.trace import LoadedCode
from xbackend.toolchain.cache import Cache, cache_root
from xbackend.workers.messages import Measured


@pytest.mark.compiles
def test_a_launched_kernel_is_stored_with_the_launch_that_its_findings_rest_on(tmp_path):
    cubin = nvcc(tmp_path, 'extern "C" __global__ void k(float* y, int step) { y[threadIdx.x * step] = 1; }')
    launch = KernelLaunch(
        "k", 2.0, 16, grid=(7, 1, 1), block=(64, 1, 1), shared_bytes=0, arguments=(None, 33)
    )
    code = LoadedCode("k", "mine.so", cubin, code_sha256(cubin.read_bytes(), "k")).as_in(launch)
    found = Measured(0, Check(0, 0, 0, 0), summarise([2.0], "cupti", "cold"), (launch,), (code,), {})
    blank = Record(CellKey("compare", "callable", "mine", "sm_90"), Status.COMPILED, "", {})
    store = Store.create(tmp_path / "run")
    (record,) = completed([(blank, found)], store, Cache(cache_root()))
    store.save(record)
    (kernel,) = xbackend.open_run(store.root).cell("mine").artifacts
    assert (kernel.launch, kernel.arch, kernel.origin) == (launch.facts, "sm_90", "extension")
    assert [each.rule for each in kernel.hazards] == ["uncoalesced"] and "STG" in kernel.sass
    assert xbackend.diff(store.root, store.root).same
