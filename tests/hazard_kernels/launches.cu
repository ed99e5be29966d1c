// The benchmark's faulty kernels and their fixes, and harmless kernels that look like the faulty ones.
#include "../../benchmarks/times/mending/faults/faults.cu"

// Lanes are idle, but only in a block's last few steps.
__global__ void tree_sum(const float4* x, Out y, int steps) {
  __shared__ float tree[256];
  float total = 0;
  for (int step = 0; step < steps; ++step) {
    const float4 own = x[step * THREADS + INDEX];
    total += own.x + own.y + own.z + own.w;
  }
  tree[threadIdx.x] = total;
  for (int half = 128; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) tree[threadIdx.x] += tree[threadIdx.x + half];
  }
  if (!threadIdx.x) y[blockIdx.x] = tree[0];
}

// A division that the wait for memory hides.
__global__ void divided_once(const float4* __restrict__ x, float4* __restrict__ y, int width) {
  float4 own = x[INDEX];
  own.x += INDEX / width;
  y[INDEX] = own;
}

// One element a thread, which no vector could load.
__global__ void gathered(In x, const int* __restrict__ at, Out y) { y[INDEX] = x[at[INDEX]]; }

// One load in flight and few blocks, but each load needs the one before it.
__global__ void chase(const int* next, int* y, int steps) {
  int at = INDEX;
  for (int step = 0; step < steps; ++step) at = next[at] + INDEX;
  y[INDEX] = at;
}
