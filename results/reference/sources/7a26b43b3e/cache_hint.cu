#include "_elementwise.cuh"

struct Plain {
  template <class T> __device__ static T load(const T* address) { return *address; }
};
struct ReadOnly {
  template <class T> __device__ static T load(const T* address) { return __ldg(address); }
};
struct Streaming {
  template <class T> __device__ static T load(const T* address) { return __ldcs(address); }
};
struct SkipL1 {
  template <class T> __device__ static T load(const T* address) { return __ldcg(address); }
};

// With __restrict__, the compiler would make the plain loads read-only ones.
template <class IndexHint, class TableHint, int ITEMS, int THREADS>
__global__ void look_up(const unsigned* indices, const float* table, float* y, size_t n) {
  map_tile<ITEMS, THREADS>(
      y, n, [=](size_t i) { return IndexHint::load(indices + i); },
      [=](unsigned index) { return TableHint::load(table + index); });
}
