"""Each rule on a faulty kernel, its fixed twin and its look-alikes, all really compiled."""

import importlib
import re
import subprocess
from pathlib import Path

import pytest

import xbackend
from tests.helpers import exhaustive, nvcc
from xbackend.analysis.hazards import RULES
from xbackend.frontends.base import Request, probe_compiler
from xbackend.toolchain.tools import find_tool, run_tool

pytestmark = pytest.mark.compiles
SOURCE, HOPPER = (
    (Path(__file__).parents[1] / f"hazard_kernels/{name}.cu").read_text() for name in ("kernels", "hopper")
)
CUDA_CASES, HOPPER_CASES = (
    {
        name: set(rules.split())
        for rules, name in re.findall(r"^//(.*)\nKERNEL (?:__maxnreg__\(32\) )?(\w+)", text, re.M)
    }
    for text in (SOURCE, HOPPER)
)
# Register allocation and scheduling come after PTX.
ONLY_IN_SASS = {"spill", "load-in-timed-region"}


def mistakes(path, wanted):
    found = {
        kernel.name: {hazard.rule for hazard in kernel.hazards} for kernel in xbackend.analyze(path).kernels
    }
    return {name: (found[name], rules) for name, rules in wanted.items() if found[name] != rules}


def test_every_rule_has_a_faulty_kernel():
    in_triton = {"operand-layout"}
    assert in_triton.union(*CUDA_CASES.values(), *HOPPER_CASES.values()) == set(RULES)
    assert len(CUDA_CASES | HOPPER_CASES) == len(re.findall("^KERNEL ", SOURCE + HOPPER, re.M))


@pytest.mark.parametrize("arch", ["sm_90", *exhaustive("sm_80", "sm_100", "sm_120")])
def test_cuda(arch, tmp_path):
    cubin = nvcc(tmp_path, SOURCE, "-lineinfo", arch=arch)
    assert mistakes(cubin, CUDA_CASES) == {}
    # cuobjdump's text has no labels and no spill marks, and this copy no control codes either.
    text = re.sub(r"/\* 0x\w+ \*/", "", run_tool(find_tool("cuobjdump"), "-sass", cubin))
    (tmp_path / "bare.sass").write_text(text)
    assert mistakes(tmp_path / "bare.sass", CUDA_CASES) == {}


@pytest.mark.exhaustive
def test_hopper(tmp_path):
    cubin = nvcc(tmp_path, HOPPER, "-lineinfo", arch="sm_90a")
    assert mistakes(cubin, HOPPER_CASES) == {}
    (tmp_path / "bare.sass").write_text(run_tool(find_tool("cuobjdump"), "-sass", cubin))
    assert mistakes(tmp_path / "bare.sass", HOPPER_CASES) == {}
    found = {each.name: each.hazards for each in xbackend.analyze(cubin).kernels}
    (serialized,) = xbackend.inspect(HOPPER, name="set_in_flight", arch="sm_90a").kernel.hazards
    assert "C7515" in serialized.message and serialized.sites[0].text.startswith("HGMMA")
    assert found["passed_on"][0].remedy.startswith("declare the parameter const __grid_constant__")
    assert "writes to its copy" in found["changed_in_place"][1].remedy


@pytest.mark.exhaustive
@pytest.mark.parametrize("flags", [["-Xptxas=-v"], []])
def test_ptxas_notes_survive_in_its_log(tmp_path, flags):
    (tmp_path / "k.cu").write_text(HOPPER)
    line = [find_tool("nvcc"), "-cubin", "-arch=sm_90a", *flags, "k.cu"]
    log = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    ignored = "ptxas info    : (C7508) Potential Performance Loss: 'setmaxnreg' ignored to allow debugging.\n"
    (tmp_path / "log").write_text(ignored + log)
    kernels = xbackend.analyze(tmp_path / "log").kernels
    reasons = {each.name: hazard.message for each in kernels for hazard in each.hazards}
    assert reasons.keys() == {"set_in_flight", "read_in_flight"}
    assert (
        "defining accumulator" in reasons["set_in_flight"]
        and "reading accumulator" in reasons["read_in_flight"]
    )
    assert sum("C7508" in note for each in kernels for note in each.ptxas_notes) == len(flags)


def test_cuda_ptx(tmp_path):
    wanted = {name: rules - ONLY_IN_SASS for name, rules in CUDA_CASES.items()}
    # In PTX a device function stands apart from the kernels that call it.
    wanted["array_in_a_subroutine"] = set()
    assert mistakes(nvcc(tmp_path, SOURCE, kind="ptx"), wanted) == {}


@pytest.mark.exhaustive
def test_evidence_has_instructions_source_lines_and_the_frontends_remedy(tmp_path):
    lines = SOURCE.splitlines()
    cubin = nvcc(tmp_path, SOURCE, "-lineinfo")
    (hazard,) = xbackend.analyze(cubin, kernel="bare_literals").kernels[0].hazards
    assert [site.text.split()[0] for site in hazard.sites] == ["F2F.F64.F32", "DFMA", "F2F.F32.F64"]
    assert "bare_literals" in lines[int(hazard.sites[0].source.removeprefix("kernel.cu:")) - 1]
    assert "0.5f" in hazard.remedy and "numba" not in hazard.remedy
    (atomic,) = xbackend.analyze(cubin, kernel="global_histogram").kernels[0].hazards[0].sites
    assert "global_histogram" in lines[int(atomic.source.removeprefix("kernel.cu:")) - 1]
    (kernel,) = xbackend.analyze(cubin, kernel="every_fourth", frontend="numba").kernels
    assert "16 bytes apart" in kernel.hazards[0].message and "cuda.threadIdx" in kernel.hazards[0].remedy
    assert {(a.kind, a.lane_stride) for a in kernel.shape.accesses_of("global")} == {
        ("load", 16),
        ("store", 4),
    }


@pytest.mark.parametrize("arch", [*exhaustive("sm_86"), "sm_90"])
@pytest.mark.parametrize("frontend", ["triton", "numba"])
def test_python_frontends(frontend, arch, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    backend, wrong = probe_compiler(frontend), {}
    sign = {"triton": r"tl\.|sem=|mask", "numba": r"cuda\.|float32\(|uint32"}[frontend]
    for case, (launch, rules) in importlib.import_module(f"tests.hazard_kernels.in_{frontend}").CASES.items():
        (build,) = backend.compile(Request(launch, arch, tmp_path, tmp_path))
        for stage, content in (("cubin", build.cubin), ("ptx", build.ptx.encode())):
            (tmp_path / stage).write_bytes(content)
            (kernel,) = xbackend.analyze(tmp_path / stage, kernel=build.kernel).kernels
            if (found := {hazard.rule for hazard in kernel.hazards}) != rules:
                wrong[case, stage] = found
            assert all(
                re.search(sign, hazard.remedy) and "\n" not in hazard.remedy for hazard in kernel.hazards
            )
    assert wrong == {}
