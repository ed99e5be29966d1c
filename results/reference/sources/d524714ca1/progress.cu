#include "_chains.cuh"

// The chain probes' links, which have the same names in both files.
namespace added {
#include "dependent_add.cu"
}
namespace fused {
#include "dependent_fma.cu"
}

constexpr int kAccumulators = 8;
constexpr int kThreads = 128;

struct Spent {
  int trips;
  long long cycles;
};

template <class Link, int CHAINS, int OPERATIONS>
__device__ __forceinline__ Spent spend(float (&x)[kAccumulators], float scale, float shift, int budget) {
  Spent spent{};
  const long long start = clock64();
#pragma unroll 1
  do {
#pragma unroll
    for (int step = 0; step != OPERATIONS; ++step) {
      x[step % CHAINS] = Link::apply(x[step % CHAINS], scale, shift, step, OPERATIONS);
    }
    ++spent.trips;
    spent.cycles = clock64() - start;
  } while (spent.cycles < budget);
  return spent;
}

template <class Fma, class Add, int OPERATIONS>
__global__ void progress(const float* seeds, float* results, int* trips, long long* cycles, float scale, float shift,
                         int budget) {
  float x[kAccumulators];
  bool negative = false;
#pragma unroll
  for (int chain = 0; chain < kAccumulators; ++chain) {
    x[chain] = seeds[chain * kThreads + threadIdx.x];
    negative |= x[chain] < 0;
  }
  // Seeds are positive. The branch waits for their loads, and the warps start together.
  if (__syncthreads_or(negative)) return;

  const Spent empty = spend<Add, 1, 0>(x, scale, shift, budget);
  const unsigned warp = threadIdx.x / 32;
  const Spent linked = warp == 0   ? spend<Fma, kAccumulators, OPERATIONS>(x, scale, shift, budget)
                       : warp == 1 ? spend<Add, kAccumulators, OPERATIONS>(x, scale, shift, budget)
                       : warp == 2 ? spend<Fma, 1, OPERATIONS>(x, scale, shift, budget)
                                   : spend<Add, 1, OPERATIONS>(x, scale, shift, budget);

#pragma unroll
  for (int chain = 0; chain < kAccumulators; ++chain) results[chain * kThreads + threadIdx.x] = x[chain];
  trips[threadIdx.x] = empty.trips;
  cycles[threadIdx.x] = empty.cycles;
  trips[kThreads + threadIdx.x] = linked.trips;
  cycles[kThreads + threadIdx.x] = linked.cycles;
}
