#pragma once

// The cycles for `trips` calls of `body(trip)`. A guarded loop stays rolled.
template <bool GUARDED = true, class Body>
__device__ __forceinline__ long long timed(int trips, Body body) {
  const long long start = clock64();
  if constexpr (GUARDED) {
#pragma unroll 1
    for (int trip = 0; trip < trips; ++trip) body(trip);
  } else {
    for (int trip = 0; trip < trips; ++trip) body(trip);
  }
  return clock64() - start;
}
