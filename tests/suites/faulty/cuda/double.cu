#include "factor.cuh"

enum class Fault { good, broken, wrong, nan, zeros, unwritten, overrun, clobber, illegal, endless };

template <Fault FAULT>
__global__ void twice(float* x, float* y, long long n) {
  static_assert(FAULT != Fault::broken, "this variant does not compile");
  const long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const bool last = i == n - 1;
  if (FAULT == Fault::unwritten && last) return;
  y[i] = FAULT == Fault::zeros ? 0 : kFactor * x[i];
  if (!last) return;
  if (FAULT == Fault::wrong) y[i] += 1e-3f;
  if (FAULT == Fault::nan) y[i] = nanf("");
  if (FAULT == Fault::overrun) y[n] = 1;
  if (FAULT == Fault::clobber) x[i] = 0;
  if (FAULT == Fault::illegal) y[1LL << 42] = 1;
  // About a minute: endless to the runner, yet it frees the GPU if the kill should fail.
  if (FAULT == Fault::endless) {
    for (const long long start = clock64(); clock64() - start < 1LL << 37;) {
    }
  }
}
