#include <cstdint>

constexpr int kWarp = 32;

template <class Byte, class Loaded, int LOADS>
__global__ void sum_bytes(const Loaded* x, float* y, size_t n) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float total = 0;
#pragma unroll
  for (int k = 0; k < LOADS; ++k) {
    const Loaded loaded = x[i + k * kWarp];
#pragma unroll
    for (int byte = 0; byte < sizeof(Loaded); ++byte) total = fmaf(static_cast<Byte>(loaded >> 8 * byte), 0.5f, total);
  }
  y[i] = total;
}
