"""A remedy is one that this kernel can take. Where it can be applied as written, it is, and must cure."""

import pytest
import torch
import triton
import triton.language as tl

import xbackend
from tests.helpers import exhaustive, nvcc

pytestmark = pytest.mark.compiles
SOURCE = r"""
#include <mma.h>
using namespace nvcuda::wmma;
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
template <int ROW> __device__ __forceinline__ void gram(const uint4* x, float* y) {
  __shared__ __align__(32) half rows[16 * ROW];
  *(uint4*)&rows[threadIdx.x / 8 * ROW + threadIdx.x % 8 * 8] = x[threadIdx.x];
  __syncthreads();
  fragment<accumulator, 16, 16, 16, float> c;
  fragment<matrix_a, 16, 16, 16, half, row_major> a;
  fragment<matrix_b, 16, 16, 16, half, col_major> b;
  fill_fragment(c, 0.f);
  load_matrix_sync(a, rows, ROW);
  load_matrix_sync(b, rows + 16, ROW);
  mma_sync(c, a, b, c);
  store_matrix_sync(y, c, 16, mem_row_major);
}
KERNEL matrices(const uint4* x, float* y) { gram<64>(x, y); }
KERNEL matrices_cured(const uint4* x, float* y) { gram<64 + 16 / 2>(x, y); }
template <class T, int ROW> __device__ __forceinline__ void column(T* y, int k) {
  __shared__ T tile[32][ROW];
  tile[k][threadIdx.x] = y[INDEX];
  __syncthreads();
  y[INDEX] = tile[threadIdx.x][k];
}
KERNEL words(float* y, int k) { column<float, 32>(y, k); }
KERNEL words_cured(float* y, int k) { column<float, 33>(y, k); }
KERNEL doubles(double* y, int k) { column<double, 32>(y, k); }
KERNEL doubles_cured(double* y, int k) { column<double, 32 + 8 / 8>(y, k); }
KERNEL bytes(char* y, int k) { column<char, 128>(y, k); }
KERNEL bytes_cured(char* y, int k) { column<char, 128 + 4>(y, k); }
KERNEL pairs(float* y) {
  __shared__ float line[512];
  line[2 * threadIdx.x] = y[INDEX];
  __syncthreads();
  y[INDEX] = line[threadIdx.x];
}
template <class T> __device__ __forceinline__ void sum(const float* x, float* y, int n) {
  T total = 0;
  for (int k = 0; k < n; ++k) total += x[k * 1024 + INDEX] * 0.5f;
  y[INDEX] = total * 0.3f;
}
KERNEL accumulates(const float* x, float* y, int n) { sum<double>(x, y, n); }
KERNEL accumulates_cured(const float* x, float* y, int n) { sum<float>(x, y, n); }
KERNEL accumulates_unrolled(const float* x, float* y) { sum<double>(x, y, 4); }
KERNEL scaled(float* y, double factor) { y[INDEX] *= factor; }
KERNEL literal_in_a_loop(const float* x, float* y, int n) {
  float total = 0;
  for (int k = 0; k < n; ++k) total += x[k * 1024 + INDEX] * 0.3;
  y[INDEX] = total;
}
template <int N> __device__ __forceinline__ void hold(volatile float* x) {
  float held[N];
  _Pragma("unroll") for (int j = 0; j < N; ++j) held[j] = x[j * 1024 + INDEX];
  _Pragma("unroll") for (int j = 0; j < N; ++j) x[j * 1024 + INDEX] = held[N - 1 - j];
}
KERNEL at_255(float* x) { hold<300>(x); }
KERNEL __maxnreg__(32) capped(float* x) { hold<64>(x); }
KERNEL __launch_bounds__(1024) full_block(float* x) { hold<100>(x); }
"""


@pytest.fixture(scope="module")
def hazards(tmp_path_factory):
    cubin = nvcc(tmp_path_factory.mktemp("remedies"), SOURCE, "-lineinfo")
    return {each.name: each.hazards for each in xbackend.analyze(cubin, block=1024).kernels}


@pytest.mark.parametrize(
    ("kernel", "rule", "says", "never"),
    [
        ("matrices", "bank-conflict", "by 16 bytes", "one element"),
        ("words", "bank-conflict", "one element", "bytes"),
        ("doubles", "bank-conflict", "by 8 bytes", "[33]"),
        ("bytes", "bank-conflict", "by 4 bytes", "one element"),
        ("pairs", "bank-conflict", "adjacent words", "pad"),
        ("accumulates", "fp64", "accumulator", "0.5f"),
        ("accumulates_unrolled", "fp64", "accumulator", "0.5f"),
        ("scaled", "fp64", "parameter", "0.5f"),
        ("literal_in_a_loop", "fp64", "0.5f", "accumulator"),
        ("at_255", "spill", "all 255 registers", "maxrregcount"),
        ("capped", "spill", "maxrregcount", "255"),
        ("full_block", "spill", "fewer threads", "maxrregcount"),
    ],
)
def test_the_remedy_fits_the_cause(hazards, kernel, rule, says, never):
    (hazard,) = hazards[kernel]
    assert hazard.rule == rule and says in hazard.remedy and never not in hazard.remedy
    assert hazards.get(f"{kernel}_cured", ()) == ()


def test_a_log_at_255_registers(tmp_path):
    (tmp_path / "log").write_text(
        "ptxas info    : Compiling entry function '_Z1kPf' for 'sm_90'\n"
        "ptxas info    : Function properties for _Z1kPf\n"
        "    96 bytes stack frame, 96 bytes spill stores, 96 bytes spill loads\n"
        "ptxas info    : Used 255 registers\n"
    )
    assert "all 255 registers" in xbackend.analyze(tmp_path / "log").kernels[0].hazards[0].remedy


@triton.jit
def product(a, b, c, K, b_k, b_n):
    rows, ks = tl.arange(0, 64), tl.arange(0, 64)
    total = tl.zeros((64, 64), c.dtype.element_ty)
    for k in range(0, K, 64):
        left = tl.load(a + rows[:, None] * K + (k + ks)[None, :])
        right = tl.load(b + (k + ks)[:, None] * b_k + rows[None, :] * b_n)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows[:, None] * 64 + rows[None, :], total)


@pytest.mark.parametrize(
    ("dtype", "arch", "suffers"),
    [
        (torch.float8_e4m3fn, "sm_90", True),
        *exhaustive((torch.int8, "sm_90", True), (torch.float8_e5m2, "sm_89", True)),
        (torch.float16, "sm_90", False),
    ],
)
def test_bytes_must_be_contiguous_along_k(dtype, arch, suffers):
    a = torch.empty(1024, 1024, dtype=dtype, device="meta")
    c = torch.empty(64, 64, dtype=torch.int32 if dtype is torch.int8 else torch.float32, device="meta")
    faulty, cured = (
        xbackend.inspect(product, a, b, c, 1024, *b.stride(), arch=arch).kernel.hazards
        for b in (a, a.t().contiguous().t())
    )
    assert [(each.rule, "K contiguous" in each.remedy) for each in faulty] == [
        ("operand-layout", True)
    ] * suffers
    assert cured == ()


@triton.jit
def unpack(packed, y, RUN: tl.constexpr, HINT: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    at = ((i // RUN) ^ 5) * RUN + (i & (RUN - 1))
    if HINT:
        at = tl.max_contiguous(tl.multiple_of(at, RUN), RUN)
    tl.store(y + i, tl.load(packed + at).to(tl.float32))


@pytest.mark.parametrize(("dtype", "run"), [(torch.uint8, 4), (torch.float32, 4)])
def test_runs_that_triton_cannot_see(dtype, run):
    packed, y = torch.empty(1 << 20, dtype=dtype, device="meta"), torch.empty(1 << 20, device="meta")
    (hazard,), cured = (
        xbackend.inspect(unpack, packed, y, RUN=run, HINT=hint, arch="sm_90").kernel.hazards
        for hint in (False, True)
    )
    assert hazard.rule == "narrow-access" and "tl.max_contiguous" in hazard.remedy and cured == ()


ROLES = r"""
extern "C" __global__ void __launch_bounds__(384, 1) roles(float* y, int trips) {
  if (threadIdx.x >= 256) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    return;
  }
  asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
  float held[190];
#pragma unroll
  for (int i = 0; i < 190; ++i) held[i] = y[256 * i + threadIdx.x];
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int i = 0; i < 190; ++i) held[i] = held[i] * held[(i + 1) % 190] + 1;
  }
#pragma unroll
  for (int i = 0; i < 190; ++i) y[256 * i + threadIdx.x] = held[i];
}
"""


@pytest.mark.exhaustive
def test_a_spill_names_the_setmaxnreg_that_ptxas_ignored():
    (spill,), cured = (
        xbackend.inspect(ROLES, name="roles", arch="sm_90a", flags=flags).kernel.hazards
        for flags in ("-rdc=true", "")
    )
    assert (spill.rule, cured) == ("spill", ())
    assert "ignored setmaxnreg" in spill.message and "without -rdc" in spill.remedy
