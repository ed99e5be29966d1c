#include "_clock.cuh"

struct Plain {
  static __device__ int apply(int x, int a, int b) { return (x & a) | (~x & b); }
};

struct Asm {
  static __device__ int apply(int x, int a, int b) {
    asm volatile("lop3.b32 %0, %0, %1, %2, 0xCA;" : "+r"(x) : "r"(a), "r"(b));
    return x;
  }
};

template <class Link, int DEPTH>
__global__ void logic(const int* seeds, const int* all_a, const int* all_b, int* results, long long* cycles,
                      int trips) {
  int x = seeds[threadIdx.x], a[DEPTH], b[DEPTH];
  int any = x;
#pragma unroll
  for (int step = 0; step < DEPTH; ++step) {
    a[step] = all_a[step * 32 + threadIdx.x];
    b[step] = all_b[step * 32 + threadIdx.x];
    any |= a[step] | b[step];
  }
  // Some bit is set. The branch waits for the loads, which the clock would otherwise time.
  if (any == 0 || trips < 1) return;

  const long long elapsed = timed(trips, [&](int) {
#pragma unroll
    for (int step = 0; step < DEPTH; ++step) x = Link::apply(x, a[step], b[step]);
  });
  results[threadIdx.x] = x;
  cycles[threadIdx.x] = elapsed;
}
