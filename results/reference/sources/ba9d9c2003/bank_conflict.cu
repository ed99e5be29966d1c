#include "_clock.cuh"

constexpr int kThreads = 512;
constexpr int kLoads = 16;
constexpr int kWords = 4096;
constexpr unsigned kStarts = 32;

template <int STRIDE, int STEP>
__global__ void __launch_bounds__(kThreads) read_banks(const int* words, int* sums, long long* cycles, int trips) {
  __shared__ int tile[kWords];
#pragma unroll
  for (int i = 0; i < kWords; i += kThreads) tile[i + threadIdx.x] = words[i + threadIdx.x];
  __syncthreads();

  int sum = 0;
  const long long elapsed = timed(trips, [&](int trip) {
    const int* first = tile + threadIdx.x % 32 * STRIDE + trip % kStarts;
#pragma unroll
    for (int k = 0; k < kLoads; ++k) sum += first[k * STEP];
  });
  sums[threadIdx.x] = sum;
  cycles[threadIdx.x] = elapsed;
}
