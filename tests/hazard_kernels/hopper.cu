// As kernels.cu, for faults that depend on the architecture. These are built for sm_90a.
#include <cooperative_groups.h>
#include <cstdint>
#include <cstdio>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

template <int N> struct Curve { float c[N]; int degree; };
template <int N> __device__ __noinline__ float evaluate(const Curve<N>& p, float x) {
  float y = 0;
#pragma unroll 1
  for (int k = p.degree; k >= 0; --k) y = y * x + p.c[k];
  return y;
}
// parameter-copy
KERNEL passed_on(Curve<48> p, float* y) { y[INDEX] = evaluate(p, y[INDEX]); }
// parameter-copy
KERNEL large_and_passed_on(float* y, Curve<5000> p) { y[INDEX] = evaluate(p, y[INDEX]); }
// parameter-copy local-array
KERNEL changed_in_place(Curve<400> p, float* y, int at) {
  p.c[at] = y[INDEX];
  y[INDEX] = p.c[p.degree];
}
//
KERNEL grid_constant(const __grid_constant__ Curve<48> p, float* y) { y[INDEX] = evaluate(p, y[INDEX]); }
//
KERNEL read_in_place(Curve<48> p, float* y) { y[INDEX] = p.c[p.degree]; }
//
KERNEL prints_its_arguments(int a, int b, int c, int d, int e, int f, int g, int h) { printf("%d %d %d %d %d %d %d %d", a, b, c, d, e, f, g, h); }
// local-array
KERNEL array_of_arguments(float* y, float a, float b, float c, float d, float e, int at) {
  float held[300] = {a, b, c, d, e};
  y[INDEX] = held[at];
}

#define ACC "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
#define PRODUCT(k) asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;" : ACC : "l"(a + 8 * s + k), "l"(b + k))
template <int GROUP, int PENDING, int UNROLL, bool READS = false>
__device__ __forceinline__ void multiply(float4* y, uint64_t a, uint64_t b, int steps, float restart) {
  float d[4] = {};
#pragma unroll UNROLL
  for (int s = 0; s < steps; ++s) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < GROUP; ++k) PRODUCT(2 * k);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
    if (READS) restart += d[1];
    else if (s == 5) d[0] = restart;
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" : ACC::"memory");
  y[threadIdx.x] = make_float4(d[0], d[1], d[2], d[3] + restart);
}
// serialized-wgmma
KERNEL set_in_flight(float4* y, uint64_t a, uint64_t b, int steps, float restart) { multiply<4, 1, 1>(y, a, b, steps, restart); }
// serialized-wgmma
KERNEL read_in_flight(float4* y, uint64_t a, uint64_t b, int steps, float restart) { multiply<2, 1, 1, true>(y, a, b, steps, restart); }
//
KERNEL awaited(float4* y, uint64_t a, uint64_t b, int steps, float restart) { multiply<4, 0, 1>(y, a, b, steps, restart); }
//
KERNEL one_a_group(float4* y, uint64_t a, uint64_t b, int steps, float restart) { multiply<1, 0, 1>(y, a, b, steps, restart); }
//
KERNEL one_a_group_unrolled(float4* y, uint64_t a, uint64_t b, int steps, float restart) { multiply<1, 0, 4>(y, a, b, steps, restart); }

//
KERNEL neighbours_shared_memory(float* y) {
  __shared__ float line[256];
  auto cluster = cooperative_groups::this_cluster();
  line[threadIdx.x] = y[INDEX];
  cluster.sync();
  y[INDEX] = cluster.map_shared_rank(line, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync();
}
