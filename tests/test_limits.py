"""Occupancy and the roofline."""

import itertools
import subprocess
from dataclasses import replace

import pytest

import xbackend
from tests.helpers import REFERENCE, nvcc
from xbackend.model.arch import ARCHITECTURES, arch_number
from xbackend.model.occupancy import occupancy
from xbackend.model.record import Limits, Timing, Work
from xbackend.model.roofline import roofline
from xbackend.report.frame import to_row
from xbackend.toolchain.tools import find_tool, run_tool

# NVIDIA's own calculator, which needs no GPU.
CALCULATOR = """
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  cudaOccDeviceProp gpu;
  cudaOccFuncAttributes kernel;
  cudaOccDeviceState state;
  gpu.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
  gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
  gpu.warpSize = 32, gpu.numSms = 1, gpu.sharedMemPerBlock = 48 << 10, gpu.reservedSharedMemPerBlock = 1024;
  kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  int threads, shared;
  while (scanf("%d %d %d %zu %d %d %d %d", &gpu.computeMajor, &gpu.computeMinor,
               &gpu.maxThreadsPerMultiprocessor, &gpu.sharedMemPerMultiprocessor,
               &threads, &kernel.numRegs, &shared, &kernel.numBlockBarriers) == 8) {
    kernel.maxDynamicSharedSizeBytes = gpu.sharedMemPerBlockOptin = gpu.sharedMemPerMultiprocessor - 1024;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, shared)) return 1;
    printf("%d %u\\n", result.activeBlocksPerMultiprocessor, result.limitingFactors);
  }
}
"""
FACTORS = {"threads": 1, "registers": 2, "shared memory": 4, "blocks": 8, "barriers": 16}


@pytest.mark.compiles
def test_occupancy_equals_nvidias_calculator_on_every_architecture(tmp_path):
    (tmp_path / "calculator.cpp").write_text(CALCULATOR)
    run_tool(
        "c++", f"-I{find_tool('nvcc').parents[1]}/include", "calculator.cpp", "-o", "calculator", cwd=tmp_path
    )
    axes = (
        (1, 32, 96, 128, 200, 512, 1024),
        (4, 32, 33, 40, 65, 128, 168, 255),
        (0, 4000, 32768, 49153, 101376, 200000),
        (1, 3, 16),
    )
    cases = list(itertools.product(ARCHITECTURES, *axes))
    lines = []
    for arch, *launch in cases:
        unit = ARCHITECTURES[arch].multiprocessor
        lines.append(
            " ".join(map(str, (*divmod(arch_number(arch), 10), unit.threads, unit.shared_bytes, *launch)))
        )
    done = subprocess.run(
        [tmp_path / "calculator"], input="\n".join(lines), capture_output=True, text=True, check=True
    )
    wrong = []
    for case, answer in zip(cases, done.stdout.splitlines(), strict=True):
        ours, (blocks, factors) = occupancy(*case), map(int, answer.split())
        if ours.blocks != blocks or (blocks and not all(FACTORS[name] & factors for name in ours.limiters)):
            wrong.append((case, ours, blocks, factors))
    assert wrong[:5] == []


@pytest.mark.compiles
@pytest.mark.parametrize("arch", ["sm_86", "sm_90"])
def test_a_cubins_occupancy_leaves_out_the_drivers_shared_memory(arch, tmp_path):
    # Exactly five such blocks fit in sm_86's 100 KiB, and twelve in sm_90's 228 KiB.
    size, blocks = {"sm_86": (19 << 10, 5), "sm_90": (18 << 10, 12)}[arch]
    source = f"""__global__ void k(char* x) {{
      __shared__ char tile[{size}];
      tile[threadIdx.x] = x[0];
      asm volatile("bar.sync 2;");
      x[threadIdx.x] = tile[x[1]];
    }}"""
    (from_cubin,) = xbackend.analyze(nvcc(tmp_path, source, arch=arch), block=64).kernels
    assert (from_cubin.occupancy.blocks, from_cubin.occupancy.limiters) == (blocks, ("shared memory",))
    assert from_cubin.shape.barriers == 3
    assert xbackend.inspect(source, block=64, arch=arch).kernel.occupancy == from_cubin.occupancy


def test_what_is_unknown_has_no_occupancy():
    assert (
        occupancy("sm_75", 128, 32, 0)
        is occupancy("sm_90", 128, None, 0)
        is occupancy(None, 128, 32, 0)
        is None
    )


@pytest.mark.parametrize(
    ("work", "has_tensor_cores", "roof", "share"),
    [
        (Work(10**8, 10**8), False, "memory", 0.5),
        (Work(10**6, 10**9), False, "FP32", 0.25),
        (Work(10**6, 10**10), True, "tensor-core", 0.1),
    ],
)
def test_a_cells_share_of_its_roofline(work, has_tensor_cores, roof, share):
    record = xbackend.open_run(REFERENCE).cell("gelu/cuda/tuned,dtype=float32")
    (artifact,) = record.artifacts
    shape = replace(artifact.shape, families={"tensor" if has_tensor_cores else "fp32": 1})
    record = replace(
        record,
        work=work,
        limits=Limits(2000, 40_000, 1_000_000),
        timing=Timing(100, 0, (100,), "cupti", "cold"),
        artifacts=(replace(artifact, shape=shape),),
    )
    row = to_row(record)
    assert (row["roof"], row["roofline_share"], row["flops_per_byte"]) == (
        roof,
        pytest.approx(share),
        work.flops / work.bytes_moved,
    )
    assert roofline(replace(record, limits=None)) is roofline(replace(record, work=Work())) is None


def test_a_block_gives_an_occupancy_or_says_what_is_missing(tmp_path):
    log = tmp_path / "usage.txt"
    log.write_text("Resource usage:\n Function k:\n  REG:128 STACK:0 SHARED:0 LOCAL:0 CONSTANT[0]:540\n")
    assert xbackend.analyze(log, block=256, arch="sm_90").kernels[0].occupancy.blocks == 2
    with pytest.raises(xbackend.UsageError, match="needs a register count"):
        xbackend.analyze(log, block=256)


@pytest.mark.parametrize(("arch", "fewer_warps"), [("sm_90", True), ("sm_86", False)])
def test_more_registers_are_a_regression_only_where_warps_are_lost(arch, fewer_warps, tmp_path):
    for registers in (32, 40):
        (tmp_path / f"{registers}.log").write_text(
            f"ptxas info    : Compiling entry function 'k' for '{arch}'\n"
            f"ptxas info    : Used {registers} registers\n"
        )
    (change,) = xbackend.diff(tmp_path / "32.log", tmp_path / "40.log").comparisons[0].changes
    assert (change.topic, change.regression) == ("registers", fewer_warps)
