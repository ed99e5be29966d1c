"""A torch that was built without CUDA, as people without a GPU often have."""

from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

import xbackend
from xbackend.api import doctor
from xbackend.frontends.base import Request, probe_compiler
from xbackend.model.launch import Launch, Tensor


@pytest.mark.compiles
def test_a_cuda_probe_builds_without_torchs_cuda_libraries(tmp_path, monkeypatch):
    libraries, folder = tmp_path / "lib", tmp_path / "build"
    libraries.mkdir()
    folder.mkdir()
    for each in Path(cpp_extension.TORCH_LIB_PATH).iterdir():
        if "cuda" not in each.name:
            (libraries / each.name).symlink_to(each)
    monkeypatch.setattr(cpp_extension, "TORCH_LIB_PATH", str(libraries))
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", cpp_extension.CUDA_HOME)
    monkeypatch.setattr(torch.version, "cuda", None)
    (source := tmp_path / "fill.cu").write_text("__global__ void fill(float* x) { x[threadIdx.x] = 1; }\n")
    launch = Launch("fill", (Tensor("x", "float32", (32,)),), block=32)
    (build,) = probe_compiler("cuda").compile(Request(launch, "sm_90", source, folder))
    assert build.kernel == "_Z4fillPf" and "st.global" in build.ptx


@pytest.mark.parametrize(("has_gpu", "status"), [(False, "absent"), (True, "problem")])
def test_doctor_says_what_needs_a_cuda_build(has_gpu, status, monkeypatch):
    monkeypatch.setattr(doctor, "torch_cuda_major", lambda: None)
    monkeypatch.setattr(doctor, "gpu_if_any", lambda: has_gpu)
    monkeypatch.setattr(doctor, "_cards", str)
    monkeypatch.setattr(doctor, "_frontends", tuple)
    (found,) = (each for each in xbackend.doctor() if each.name == "torch")
    assert found.status == status and "`fusion`" in found.detail
