#pragma once

#include "_clock.cuh"

// The expression form's constants; probes/_chains.py says why these.
__device__ constexpr float step_scale(int step, int depth) { return 1 + (4 * step + 1 - 2 * depth) * 0x1p-22f; }
__device__ constexpr float step_shift(int step) { return 1 + (step + 1) * 0x1p-10f; }

// The same links, in a loop that the compiler may unroll.
template <class Link> struct Unguarded : Link {};
template <class Link> constexpr bool kGuarded = true;
template <class Link> constexpr bool kGuarded<Unguarded<Link>> = false;

template <class Link, int CHAINS, int DEPTH>
__global__ void chains(const float* seeds, float* results, long long* cycles, float scale, float shift, int trips) {
  float x[CHAINS];
#pragma unroll
  for (int chain = 0; chain < CHAINS; ++chain) x[chain] = seeds[chain * 32 + threadIdx.x];
  // Seeds are positive. The branch waits for their loads, which the clock would otherwise time.
  bool negative = false;
#pragma unroll
  for (float seed : x) negative |= seed < 0;
  if (negative || trips < 1) return;

  const long long elapsed = timed<kGuarded<Link>>(trips, [&](int) {
#pragma unroll
    for (int step = 0; step < DEPTH; ++step) {
#pragma unroll
      for (int chain = 0; chain < CHAINS; ++chain) x[chain] = Link::apply(x[chain], scale, shift, step, DEPTH);
    }
  });

#pragma unroll
  for (int chain = 0; chain < CHAINS; ++chain) results[chain * 32 + threadIdx.x] = x[chain];
  if (threadIdx.x == 0) *cycles = elapsed;
}
