"""The grader on nvcc's real output, as it is and mutated."""

import json
import re

import pytest

import xbackend
from tests.helpers import cli_here, nvcc, verdict_of
from xbackend.toolchain.tools import find_tool, run_tool

pytestmark = pytest.mark.compiles

SOURCE = """
extern "C" __global__ void chain(float* out, float a, float b, int trips) {
  float x = out[threadIdx.x];
#pragma unroll UNROLL
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int step = 0; step < 32; ++step) x = x * a + b;
  }
  out[threadIdx.x] = x;
}
"""
LINK = re.compile(r"FFMA (R\d+), [^;]*;")


def cubin(folder, unroll=1, *flags, kind="cubin"):
    return nvcc(folder, SOURCE.replace("UNROLL", str(unroll)), *flags, kind=kind)


@pytest.fixture(scope="module")
def sass(tmp_path_factory):
    return run_tool(find_tool("nvdisasm"), "-c", cubin(tmp_path_factory.mktemp("chain")))


def mutate(sass, change):
    link = list(LINK.finditer(sass))[16]
    return sass[: link.start()] + change(link[0], link[1]) + sass[link.end() :]


MUTATIONS = {
    "none": (lambda link, x: link, "stable"),
    "broken link": (lambda link, x: f"FFMA {x}, R90, R91, R92 ;", "lost"),
    "inserted copy": (lambda link, x: f"{link.replace(x, 'R90', 1)}\nMOV {x}, R90 ;", "locally_stable"),
    "many copies": (lambda link, x: link + f"\nMOV R90, {x} ;\nMOV {x}, R90 ;" * 2, "transformed"),
    "predicated write": (lambda link, x: f"{link}\n@P5 MOV {x}, R90 ;", "transformed"),
}


@pytest.mark.parametrize(("change", "wanted"), MUTATIONS.values(), ids=MUTATIONS)
def test_mutation(sass, change, wanted):
    assert verdict_of(mutate(sass, change), "FFMA:1x32").grade == wanted


def test_renamed_registers(sass):
    renamed = re.sub(r"\bR(\d+)", lambda found: f"R{int(found[1]) + 100}", sass)
    assert verdict_of(renamed, "FFMA:1x32").grade == "stable"


def test_folded_and_unrolled(sass):
    twice_the_step, changes = re.subn(r"(ADD3? (U?R\d+), \2(?:\.reuse)?, -?)0x1\b", r"\g<1>0x2", sass)
    assert changes == 1
    assert verdict_of(twice_the_step, "FFMA:1x32").grade == "lost"


def test_real_unrolling_lowers_no_grade(tmp_path):
    verdict = verdict_of(run_tool(find_tool("nvdisasm"), "-c", cubin(tmp_path, 4)), "FFMA:1x32")
    assert verdict.grade.holds
    assert "unrolled 4 times" in verdict.notes[0]


def test_real_loss_of_contraction(tmp_path):
    verdict = verdict_of(
        run_tool(find_tool("nvdisasm"), "-c", cubin(tmp_path, 1, "--fmad=false")), "FFMA:1x32"
    )
    assert verdict.grade == "lost"
    assert "32 FMUL" in verdict.reason


@pytest.mark.exhaustive
def test_every_text_form_gives_the_same_chain(tmp_path):
    built = cubin(tmp_path, 1, "-lineinfo")
    texts = [
        run_tool(find_tool("cuobjdump"), "-sass", built),
        *(run_tool(find_tool("nvdisasm"), *flags, built) for flags in ([], ["-hex"], ["-g"], ["-plr"])),
        cubin(tmp_path, kind="ptx").read_text(),
    ]
    for text in texts:
        (tmp_path / "dump").write_text(text)
        (kernel,) = xbackend.analyze(tmp_path / "dump", expect="FFMA:1x32").kernels
        assert (kernel.name, kernel.arch, kernel.shape.unparsed, kernel.verdict.grade) == (
            "chain",
            "sm_90",
            0,
            "stable",
        )


def test_expect_decides_the_exit_status(sass, tmp_path):
    (tmp_path / "dump").write_text(sass)
    holds, fails = (
        cli_here("analyze", tmp_path / "dump", "--expect", e, "--json") for e in ("FFMA:1x32", "FFMA:2x16")
    )
    assert (holds.returncode, fails.returncode) == (0, 1)
    (kernel,) = json.loads(holds.stdout)["kernels"]
    assert [(c["opcode"], c["depth"]) for loop in kernel["loops"] for c in loop["chains"]] == [("FFMA", 32)]
    assert kernel["verdict"]["grade"] == "stable"
    assert "lost" in cli_here("analyze", tmp_path / "dump", "--expect", "FFMA:2x16").stdout
