constexpr int kGroup = 8;
constexpr int kFirstWeight = 3;

template <int THREADS, int LIVE>
__global__ void __launch_bounds__(THREADS) column_sums(const float* x, float* sums, int columns, int trips) {
  const unsigned column = blockIdx.x * THREADS + threadIdx.x;
  float live[LIVE] = {};
  unsigned at = column;
#pragma unroll 1
  for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
    for (int first = 0; first < LIVE; first += kGroup) {
      const float value = x[at];
      // No value is negative, but the next load must wait to know.
      at += columns + (value < 0);
#pragma unroll
      for (int k = 0; k < kGroup; ++k) live[first + k] += value * (kFirstWeight + k);
    }
  }
  float sum = 0;
#pragma unroll
  for (float each : live) sum += each;
  sums[column] = sum;
}
