#include "_clock.cuh"

constexpr int kLoads = 32;
constexpr int kSharedWords = 128;

struct ca {
  static __device__ long long follow(long long at) { return __ldca(reinterpret_cast<const long long*>(at)); }
};

struct cg {
  static __device__ long long follow(long long at) { return __ldcg(reinterpret_cast<const long long*>(at)); }
};

template <class Cache>
__global__ void chase_global(const long long* starts, long long* ends, long long* cycles, int lap, int trips) {
  long long at = starts[threadIdx.x];
#pragma unroll 1
  for (int node = 0; node < lap; ++node) at = Cache::follow(at);
  // No pointer is null. The branch waits for the last load, which the clock would otherwise time.
  if (at == 0 || trips < 1) return;

  const long long elapsed = timed(trips, [&](int) {
#pragma unroll
    for (int k = 0; k < kLoads; ++k) at = Cache::follow(at);
  });
  ends[threadIdx.x] = at;
  cycles[threadIdx.x] = elapsed;
}

__global__ void chase_shared(const int* ring, int* ends, long long* cycles, int trips) {
  __shared__ int nodes[kSharedWords];
  const int first = __cvta_generic_to_shared(nodes);
#pragma unroll
  for (int i = 0; i < kSharedWords; i += 32) nodes[i + threadIdx.x] = first + ring[i + threadIdx.x];
  __syncthreads();

  int at = first;
  const long long elapsed = timed(trips, [&](int) {
#pragma unroll
    for (int k = 0; k < kLoads; ++k) asm volatile("ld.shared.u32 %0, [%0];" : "+r"(at) : : "memory");
  });
  ends[threadIdx.x] = at - first;
  cycles[threadIdx.x] = elapsed;
}
