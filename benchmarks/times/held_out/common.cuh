// What the kernels of this folder share.
#pragma once
#include <cuda_fp16.h>

#define UNROLLED(k, n) _Pragma("unroll") for (int k = 0; k < (n); ++k)

template <class T, int N>
struct alignas(sizeof(T) * N) Vector {
  T at[N];
};

__device__ inline int global_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int global_y() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ inline int global_z() { return blockIdx.z * blockDim.z + threadIdx.z; }

// The sum over each LANES neighbouring lanes of a full warp.
template <int LANES>
__device__ float lanes_sum(float value) {
#pragma unroll
  for (int step = LANES / 2; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}
