#include <cstdint>

using Count = unsigned long long;
constexpr int kBins = 256;
constexpr int kLanes = 32;

__global__ void histogram_naive(const uint8_t* __restrict__ x, size_t n, Count* counts) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&counts[x[i]], Count{1});
}

// Launched with kBins threads. 32-bit private counts suffice: no block sees 2^32 bytes.
__global__ void histogram_privatized(const uint8_t* __restrict__ x, size_t n, Count* counts) {
  __shared__ unsigned bins[kBins];
  bins[threadIdx.x] = 0;
  __syncthreads();
  // Counting whole tiles keeps the loop in 32 bits at any size.
  const unsigned tiles = n / kBins;
  for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    atomicAdd(&bins[x[size_t{tile} * kBins + threadIdx.x]], 1u);
  }
  if (const size_t i = size_t{tiles} * kBins + threadIdx.x; blockIdx.x == 0 && i < n) atomicAdd(&bins[x[i]], 1u);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], Count{bins[threadIdx.x]});
}

template <int THREADS>
__global__ void __launch_bounds__(THREADS) histogram_per_warp(const uint8_t* __restrict__ x, size_t n, Count* counts) {
  constexpr int kWarps = THREADS / kLanes;
  __shared__ unsigned bins[kWarps * kBins];
#pragma unroll
  for (int i = 0; i < kWarps * kBins; i += THREADS) bins[i + threadIdx.x] = 0;
  __syncthreads();

  unsigned* own = bins + threadIdx.x / kLanes * kBins;
  const unsigned tiles = n / THREADS;
  for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    atomicAdd(&own[x[size_t{tile} * THREADS + threadIdx.x]], 1u);
  }
  if (const size_t i = size_t{tiles} * THREADS + threadIdx.x; blockIdx.x == 0 && i < n) atomicAdd(&own[x[i]], 1u);
  __syncthreads();

  if (threadIdx.x < kBins) {
    unsigned total = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) total += bins[warp * kBins + threadIdx.x];
    atomicAdd(&counts[threadIdx.x], Count{total});
  }
}

__device__ void count_vector(unsigned* column, uint4 vector) {
  const unsigned words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
  for (unsigned word : words) {
#pragma unroll
    // From a shift and a mask, the compiler makes four instructions an address, and the integer pipe
    // becomes the limit. From a byte permute it makes two.
    for (int byte = 0; byte < 4; ++byte) atomicAdd(&column[__byte_perm(word, 0, 0x4440 + byte) * kLanes], 1u);
  }
}

// Lane k counts in column k, which is bank k, so the time does not depend on the data.
template <int THREADS, int VECTORS>
__global__ void __launch_bounds__(THREADS)
    histogram_tuned(const uint4* __restrict__ vectors, size_t vector_count, const uint8_t* head, int head_count,
                    const uint8_t* tail, int tail_count, Count* counts) {
  __shared__ unsigned bins[kBins * kLanes];
#pragma unroll
  for (int i = 0; i < kBins * kLanes; i += THREADS) bins[i + threadIdx.x] = 0;
  __syncthreads();

  unsigned* column = bins + threadIdx.x % kLanes;
  constexpr int kTile = THREADS * VECTORS;
  const unsigned tiles = vector_count / kTile;
#pragma unroll 1
  for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    uint4 loaded[VECTORS];
#pragma unroll
    for (int v = 0; v < VECTORS; ++v) loaded[v] = vectors[size_t{tile} * kTile + v * THREADS + threadIdx.x];
#pragma unroll
    for (int v = 0; v < VECTORS; ++v) count_vector(column, loaded[v]);
  }
  if (blockIdx.x == gridDim.x - 1) {
    const unsigned rest = vector_count % kTile;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < rest; i += THREADS) count_vector(column, vectors[size_t{tiles} * kTile + i]);
    if (threadIdx.x < head_count) atomicAdd(&column[head[threadIdx.x] * kLanes], 1u);
    if (threadIdx.x < tail_count) atomicAdd(&column[tail[threadIdx.x] * kLanes], 1u);
  }
  __syncthreads();

  if (threadIdx.x < kBins) {
    unsigned total = 0;
    // Each thread starts at its own column, which keeps a warp's reads in different banks.
#pragma unroll
    for (int k = 0; k < kLanes; ++k) total += bins[threadIdx.x * kLanes + (threadIdx.x ^ k) % kLanes];
    atomicAdd(&counts[threadIdx.x], Count{total});
  }
}
