#include "_elementwise.cuh"

template <class Index, int ITEMS, int THREADS>
__global__ void reverse_axes(const float* x, Index na, Index nb, Index nc, Index row, float* y, size_t n) {
  const auto load = [=](Index i) {
    const Index rows = i / row, planes = rows / na;
    return x[((rows % na * nb + planes % nb) * nc + planes / nb) * row + i % row];
  };
  map_tile<ITEMS, THREADS>(y, n, load, [](float v) { return v; });
}
