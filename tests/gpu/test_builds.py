"""What only a launch shows of 16-bit Numba kernels, and of CUDA code for one GPU's own features."""

import json

import pytest

import xbackend
from tests.helpers import cli
from tests.outside_frontend import install

pytestmark = pytest.mark.gpu
PROBE = """
from xbackend.suite import Expected, Has, Intent, Parameter, Probe, Tensor, Variant

PROBE = Probe(
    summary="y = x + x",
    parameters=(Parameter("dtype", ("float16", "bfloat16")),),
    variants=(Variant("plain"),),
    inputs=lambda p: (Tensor("x", p.dtype, (1024,)),),
    outputs=lambda p: (Tensor("y", p.dtype, (1024,)),),
    fill=lambda p, t: t.x.uniform_(1, 2),
    reference=lambda p, t: [Expected("y", 2 * t.x.double())],
    intent=lambda p: Intent(must=(Has("global stores", family="store", space="global"),)),
)
"""
NUMBA = """
from numba import cuda
from xbackend.suite import Launch

@cuda.jit
def twice(x, y):
    i = cuda.grid(1)
    y[i] = x[i] + x[i]

def plain(p, t):
    return Launch(twice, (t.x, t.y), grid=8, block=128)
"""
CUDA = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
template <class T> __global__ void twice(const T* x, T* y) {
#if __CUDA_ARCH__ != 900 || defined(__CUDA_ARCH_FEAT_SM90_ALL)
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = __hadd(x[i], x[i]);
#endif
}
"""
LAUNCH = """
from xbackend.suite import Launch

def plain(p, t):
    kind = {"float16": "__half", "bfloat16": "__nv_bfloat16"}[p.dtype]
    return Launch(f"twice<{kind}>", (t.x, t.y), grid=8, block=128)
"""


def test_they_launch_and_verify_and_a_resumed_run_keeps_their_times(tmp_path):
    files = {
        "probes/twice.py": PROBE,
        "numba/twice.py": NUMBA,
        "cuda/twice.cu": CUDA,
        "cuda/twice.py": LAUNCH,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    common = {"suite": tmp_path, "backends": "cuda,numba", "out": tmp_path / "run"}
    run = xbackend.run(**common)
    assert [(record.status, record.cause) for record in run.records] == [("ok", "")] * 4
    assert xbackend.run(**common, resume=True).records == run.records
    assert not xbackend.open_run(run.path).missing


def test_doctor_accepts_this_driver():
    assert [each.status for each in xbackend.doctor() if each.name == "driver"] == ["ok"]


def test_a_frontend_from_another_package_is_judged_and_timed(tmp_path):
    site = str(install(tmp_path / "site"))
    assert cli("new", "line", cwd=tmp_path, PYTHONPATH=site).returncode == 0
    done = cli("run", "--suite", "suite", "--backend", "ptx,triton", "--json", cwd=tmp_path, PYTHONPATH=site)
    theirs, ours = reversed(json.loads(done.stdout)["cells"])
    assert (theirs["backend"], theirs["status"], ours["status"]) == ("ptx", "ok", "ok"), done.stdout
    assert theirs["time_us"] > 0
