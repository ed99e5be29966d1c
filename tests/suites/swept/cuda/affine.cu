template <int HELD>
__device__ __forceinline__ void apply(const volatile float* x, volatile float* y) {
  const unsigned first = blockIdx.x * blockDim.x * HELD + threadIdx.x;
  float held[HELD];
#pragma unroll
  for (int k = 0; k < HELD; ++k) held[k] = x[first + k * blockDim.x];
#pragma unroll
  for (int k = 0; k < HELD; ++k) y[first + k * blockDim.x] = held[k] * held[k] + sqrtf(held[k]);
}

template <int HELD>
__global__ void plain(const float* x, float* y) { apply<HELD>(x, y); }

template <int HELD>
__global__ void __launch_bounds__(256, 1) bounded(const float* x, float* y) { apply<HELD>(x, y); }
