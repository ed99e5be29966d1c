#include "_elementwise.cuh"

template <int ITEMS, int THREADS>
__global__ void relu_scale(const float* x, float* y, size_t n) {
  map_tile<ITEMS, THREADS>(y, n, [=](size_t i) { return x[i]; }, [](float v) { return 2 * fmaxf(v, 0); });
}
