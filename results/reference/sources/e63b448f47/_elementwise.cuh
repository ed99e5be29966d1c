#pragma once

// y[i] = apply(load(i)) for a block's tile. A thread's items lie THREADS apart, so that a warp's lanes stay
// side by side, and it loads them all before it uses any.
template <int ITEMS, int THREADS, class Load, class Apply>
__device__ void map_tile(float* y, size_t n, Load load, Apply apply) {
  const size_t first = size_t{blockIdx.x} * (ITEMS * THREADS) + threadIdx.x;
  decltype(load(first)) loaded[ITEMS];
  float results[ITEMS];
#pragma unroll
  for (int k = 0; k < ITEMS; ++k) loaded[k] = first + k * THREADS < n ? load(first + k * THREADS) : 0;
#pragma unroll
  for (int k = 0; k < ITEMS; ++k) results[k] = apply(loaded[k]);
#pragma unroll
  for (int k = 0; k < ITEMS; ++k) {
    if (first + k * THREADS < n) y[first + k * THREADS] = results[k];
  }
  // Otherwise the last guard becomes an exit, and ptxas sinks a read-only load below the stores.
  __syncwarp();
}

template <int STRIDE, int ITEMS, int THREADS>
__global__ void doubling(const float* x, float* y, size_t n) {
  map_tile<ITEMS, THREADS>(y, n, [=](size_t i) { return x[i * STRIDE]; }, [](float v) { return 2 * v; });
}
