// Each hazard's faulty kernel, its fixed twin and its look-alikes. The comment above a kernel lists what it has.
#include <cstdio>
#include <cuda/atomic>
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// fp64
KERNEL bare_literals(const float* x, float* y) { y[INDEX] = 0.3 * x[INDEX] + 0.1; }
// fp64
KERNEL double_library_call(const float* x, float* y) { y[INDEX] = pow((double)x[INDEX], 1.7); }
//
KERNEL float_literals(const float* x, float* y) { y[INDEX] = 0.3f * x[INDEX] + 0.1f; }
//
KERNEL double_arrays(const double* x, const float* w, float* y) { y[INDEX] = x[INDEX] * w[INDEX]; }
//
KERNEL cosine(const float* x, float* y) { y[INDEX] = cosf(x[INDEX]); }
//
KERNEL cosine_in_a_loop(const float* x, float* y, int n) {
  float total = 0;
  for (int k = 0; k < n; ++k) total += sinf(x[INDEX] * k);
  y[INDEX] = total;
}
//
KERNEL double_cosine(const double* x, double* y) { y[INDEX] = cos(x[INDEX]); }

// narrow-access
KERNEL four_scalars(const float* x, float* y) {
  const float* own = x + 4 * size_t{INDEX};
  y[INDEX] = own[0] + own[1] + own[2] + own[3];
}
//
KERNEL one_vector(const float4* x, float* y) {
  const float4 v = x[INDEX];
  y[INDEX] = v.x + v.y + v.z + v.w;
}
//
KERNEL vector_with_tail(const float* x, float* y, unsigned n) {
  const float* own = x + 4 * size_t{INDEX};
  float total = 0;
  if (4 * INDEX + 4 <= n) {
    const float4 v = *reinterpret_cast<const float4*>(own);
    total = v.x + v.y + v.z + v.w;
  } else {
#pragma unroll
    for (int k = 0; k < 4; ++k) total += 4 * INDEX + k < n ? own[k] : 0;
  }
  y[INDEX] = total;
}
//
KERNEL gather(const float* x, const unsigned* at, float* y) { y[INDEX] = x[at[INDEX]] + x[at[INDEX] + 1]; }
// narrow-access
KERNEL gathered_row_a_thread(const float* x, const unsigned* at, float* y) {
  const float* own = x + 4 * size_t{at[INDEX]};
  y[INDEX] = own[0] + own[1] + own[2] + own[3];
}
// narrow-access
KERNEL gathered_row_for_eight(const float* x, const unsigned* at, float* y) {
  const float* own = x + 32 * size_t{at[INDEX / 8]} + 4 * (threadIdx.x % 8);
  y[INDEX] = own[0] + own[1] + own[2] + own[3];
}
// narrow-access
KERNEL gathered_row_a_warp(const float* x, const unsigned* at, float* y) {
  const float* own = x + 128 * size_t{at[INDEX / 32]} + 4 * (threadIdx.x % 32);
  y[INDEX] = own[0] + own[1] + own[2] + own[3];
}
//
KERNEL gathered_odd_rows(const float* x, const unsigned* at, float* y) {
  const float* own = x + 33 * size_t{at[INDEX / 8]} + 4 * (threadIdx.x % 8);
  y[INDEX] = own[0] + own[1] + own[2] + own[3];
}
//
KERNEL gathered_vectors(const float4* x, const unsigned* at, float* y) {
  const float4 own = x[8 * size_t{at[INDEX / 8]} + threadIdx.x % 8];
  y[INDEX] = own.x + own.y + own.z + own.w;
}
//
KERNEL stencil(const float* x, float* y) {
  const float* own = x + INDEX;
  y[INDEX] = own[0] + own[1] + own[2] + own[3];
}
//
KERNEL three_components(const float3* x, float* y) { y[INDEX] = x[INDEX].x + x[INDEX].y + x[INDEX].z; }

__device__ __forceinline__ void accumulate(const float* x, float* y, int n) {
  float totals[64] = {};
  for (int k = 0; k < n; ++k) {
    const float v = x[k * 1024 + INDEX];
#pragma unroll
    for (int j = 0; j < 64; ++j) totals[j] = totals[j] * v + j;
  }
#pragma unroll
  for (int j = 0; j < 64; ++j) y[j * 1024 + INDEX] = totals[j];
}
// spill
KERNEL __maxnreg__(32) crowded(const float* x, float* y, int n) { accumulate(x, y, n); }
//
KERNEL roomy(const float* x, float* y, int n) { accumulate(x, y, n); }
//
KERNEL __maxnreg__(32) crowded_cold_path(volatile float* x, volatile float* y, int rare) {
  if (rare == 12345) {
    float held[64];
#pragma unroll
    for (int j = 0; j < 64; ++j) held[j] = x[j];
#pragma unroll
    for (int j = 0; j < 64; ++j) y[j] = held[63 - j];
  }
  y[INDEX] = x[INDEX];
}

// local-array
KERNEL indexed_array(const int* x, int* y, int n) {
  int counts[32] = {};
  for (int k = 0; k < n; ++k) ++counts[x[k] & 31];
#pragma unroll
  for (int j = 0; j < 32; ++j) y[j * 1024 + INDEX] = counts[j];
}
// local-array
KERNEL array_indexed_by_a_parameter(const float* x, float* y, int at) {
  float held[300];
#pragma unroll
  for (int j = 0; j < 300; ++j) held[j] = x[j * 1024 + INDEX];
  y[INDEX] = held[at];
}
__device__ __noinline__ int tally(const int* x, int n) {
  int counts[64] = {};
  for (int k = 0; k < n; ++k) ++counts[x[k] & 63];
  return counts[n & 63];
}
// local-array
KERNEL array_in_a_subroutine(const int* x, int* y, int n) { y[INDEX] = tally(x, n); }
//
KERNEL constant_indices(const float* x, float* y) {
  float held[8];
#pragma unroll
  for (int j = 0; j < 8; ++j) held[j] = x[j * 1024 + INDEX];
  y[INDEX] = held[3] + held[5];
}
//
KERNEL prints(const float* x) { printf("%f %d\n", x[INDEX], INDEX); }

// fenced-atomic
KERNEL ordered_add(int* y) { cuda::atomic_ref<int, cuda::thread_scope_device>(y[INDEX]).fetch_add(2); }
//
KERNEL relaxed_add(int* y) { atomicAdd(&y[INDEX], 2); }
//
KERNEL lock(int* mutex, volatile int* y) {
  while (atomicCAS(mutex, 0, 1)) {
  }
  __threadfence();
  *y = *y + 1;
  __threadfence();
  atomicExch(mutex, 0);
}
//
KERNEL flag(float* y, int* done) {
  y[INDEX] = 1;
  __threadfence();
  if (threadIdx.x == 0) atomicAdd(done, 1);
}
//
KERNEL ticket(int* counter, int* y) {
  __threadfence();
  y[INDEX] = atomicAdd(&counter[INDEX], 1);
}

// contended-atomic
KERNEL everyone_adds(const float* x, float* sum, int n) {
  if (INDEX < n) atomicAdd(sum, x[INDEX]);
}
// contended-atomic
KERNEL everyone_adds_in_shared(const float* x, float* sums, int n) {
  __shared__ float sum;
  for (int i = threadIdx.x; i < n; i += blockDim.x) atomicAdd(&sum, x[i]);
  __syncthreads();
  sums[blockIdx.x] = sum;
}
//
KERNEL one_lane_adds(const float* x, float* sum) {
  float value = x[INDEX];
  for (int step = 16; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, value);
}
//
KERNEL one_lane_of_a_group_adds(const float* x, float* sum, int group) {
  if (threadIdx.x % group == 0) atomicAdd(sum, x[INDEX]);
}
//
KERNEL outliers_add(const float* x, float* sum) {
  if (x[INDEX] > 9.f) atomicAdd(sum, x[INDEX]);
}
//
KERNEL everyone_counts(const int* x, int* sum) { atomicAdd(sum, x[INDEX]); }

// global-atomic
KERNEL global_histogram(const unsigned char* x, int* counts) { atomicAdd(&counts[x[INDEX]], 1); }
// global-atomic
KERNEL float_histogram(const float* x, int* counts) { atomicAdd(&counts[min(255, int(x[INDEX] * 256))], 1); }
// global-atomic
KERNEL histogram_beside_a_shared_counter(const unsigned char* x, int* counts) {
  __shared__ int seen;
  atomicAdd(&counts[x[INDEX]], 1);
  counts[256 + INDEX] = atomicMax(&seen, threadIdx.x);
}
//
KERNEL shared_histogram(const unsigned char* x, int* counts) {
  __shared__ int bins[256];
  bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[x[INDEX]], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], bins[threadIdx.x]);
}
//
KERNEL rows_added(const float* x, const int* row, float* y) { atomicAdd(&y[row[blockIdx.x] * 256 + threadIdx.x], x[INDEX]); }

// wide-index
KERNEL wide_remainder(const float* x, float* y, long long n) {
  const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i % n];
}
// wide-index
KERNEL wide_counter(float* y, size_t n) {
#pragma unroll 1
  for (size_t i = threadIdx.x; i < n; i += blockDim.x) y[i] = 1;
}
// wide-index
KERNEL wide_counter_to_a_constant(float* y) {
#pragma unroll 1
  for (size_t i = threadIdx.x; i < 100000; i += blockDim.x) y[i] = 1;
}
// wide-index
KERNEL shared_wide_counter(float* y, size_t n) {
#pragma unroll 1
  for (size_t row = blockIdx.x; row < n / 256; row += gridDim.x) y[row * 256 + threadIdx.x] = 1;
}
//
KERNEL narrow_remainder(const float* x, float* y, unsigned n) { y[INDEX] = x[INDEX % n]; }
//
KERNEL narrow_counter(float* y, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = 1;
}
//
KERNEL pointer_walk(float* begin, float* end) {
#pragma unroll 1
  for (float* at = begin + threadIdx.x; at < end; at += 32) *at = 1;
}
//
KERNEL wide_data(const long long* x, long long* y, long long n) { y[INDEX] = x[INDEX] / n; }

// negative-index
KERNEL wraps(const float* x, const int* at, float* y, int n) { y[INDEX] = x[at[INDEX] < 0 ? at[INDEX] + n : at[INDEX]]; }
//
KERNEL clamps(const float* x, const int* at, float* y) { y[INDEX] = x[at[INDEX] < 0 ? 0 : at[INDEX]]; }
//
KERNEL signed_gather(const float* x, const int* at, float* y) { y[INDEX] = x[at[INDEX]] + x[at[INDEX] / 8] + x[at[INDEX] % 16]; }
//
KERNEL skips_padding(const float* x, const int* at, float* y) { y[INDEX] = at[INDEX] < 0 ? 0 : x[at[INDEX]]; }

// uncoalesced
KERNEL every_fourth(const float* x, float* y) { y[INDEX] = x[4 * INDEX]; }
// uncoalesced
KERNEL transposing_store(const float* x, float* y) {
  const int row = blockIdx.y * 32 + threadIdx.y, column = blockIdx.x * 32 + threadIdx.x;
  y[column * 1024 + row] = x[row * 1024 + column];
}
// uncoalesced
KERNEL transposing_by_division(const float* x, float* y) { y[INDEX % 1000 * 1000 + INDEX / 1000] = x[INDEX]; }
//
KERNEL run_time_stride(const float* x, float* y, int stride) { y[INDEX] = x[stride * INDEX]; }
//
KERNEL broadcast(const float* x, float* y) { y[INDEX] = x[blockIdx.x] + x[INDEX / 32]; }
//
KERNEL low_word_of_an_index(const float* x, const long long* at, float* y) { y[INDEX] = x[int(at[INDEX])]; }
// uncoalesced
KERNEL every_second(const float* x, float* y) { y[INDEX] = x[2 * INDEX]; }
//
KERNEL even_lanes(float* y) {
  if (threadIdx.x % 2 == 0) y[INDEX] = 1;
}
//
KERNEL reversed(const float* x, float* y, int n) { y[INDEX] = x[n - INDEX]; }
//
KERNEL one_lane_stores(float* y) {
  if (threadIdx.x % 32 == 0) y[8 * INDEX] = 1;
}

template <int ROW, bool SWIZZLED>
__device__ __forceinline__ void transpose(const float* x, float* y) {
  __shared__ float tile[32][ROW];
  const int a = threadIdx.x, b = threadIdx.y;
  tile[b][SWIZZLED ? a ^ b : a] = x[b * 32 + a];
  __syncthreads();
  y[b * 32 + a] = tile[a][SWIZZLED ? a ^ b : b] + tile[b][0];
}
// bank-conflict
KERNEL unpadded(const float* x, float* y) { transpose<32, false>(x, y); }
//
KERNEL padded(const float* x, float* y) { transpose<33, false>(x, y); }
//
KERNEL swizzled(const float* x, float* y) { transpose<32, true>(x, y); }
//
KERNEL padded_with_one_index(const float* x, float* y) {
  __shared__ float tile[16][17];
  tile[threadIdx.x / 16][threadIdx.x % 16] = x[INDEX];
  __syncthreads();
  y[INDEX] = tile[threadIdx.x % 16][threadIdx.x / 16];
}
//
KERNEL tile_of_32_words(const float* x, float* y) {
  __shared__ float tile[4][8];
  tile[threadIdx.x][threadIdx.y] = x[threadIdx.y * 4 + threadIdx.x];
  __syncthreads();
  y[threadIdx.y * 4 + threadIdx.x] = tile[3 - threadIdx.x][threadIdx.y];
}
//
KERNEL shared_vectors(const float4* x, float4* y) {
  __shared__ float4 staged[256];
  staged[threadIdx.x] = x[INDEX];
  __syncthreads();
  y[INDEX] = staged[255 - threadIdx.x];
}

extern __shared__ char pool[];
__device__ __forceinline__ void rotate(float* line, const float* x, float* y) {
  line[threadIdx.x] = x[INDEX];
  __syncthreads();
  y[INDEX] = line[(threadIdx.x + 1) & 255];
}
// generic-access
KERNEL rounded_as_an_integer(const float* x, float* y) { rotate((float*)((size_t(pool) + 127) & ~size_t{127}), x, y); }
// generic-access
KERNEL rounded_by_division(const float* x, float* y, unsigned at) { rotate((float*)((size_t(pool) + at + 63) / 64 * 64), x, y); }
// generic-access
KERNEL rounded_and_swapped(const float* x, float* y, int n) {
  float *now = (float*)((size_t(pool) + 15) & ~size_t{15}), *next = now + 256;
#pragma unroll 1
  for (int k = 0; k < n; ++k) {
    rotate(now, x + k, y);
    float* last = now;
    now = next, next = last;
  }
}
//
KERNEL rounded_by_an_offset(const float* x, float* y) { rotate((float*)(pool + (-(unsigned)__cvta_generic_to_shared(pool) & 127)), x, y); }
//
KERNEL shared_or_global(const float* x, float* y, float* spare, int fits) { rotate(fits ? (float*)pool : spare, x, y); }
//
KERNEL pointer_from_a_table(const float* x, float* y, float** table) { rotate(table[blockIdx.x], x, y); }

__constant__ float codebook[256];
// divergent-constant
KERNEL constant_at_loaded_codes(const unsigned char* codes, float* y) { y[INDEX] = codebook[codes[INDEX]]; }
// divergent-constant
KERNEL constant_at_rounded_data(const float* x, float* y) { y[INDEX] = codebook[int(x[INDEX] * 255.f)]; }
// divergent-constant
KERNEL constant_by_thread(float* y) { y[INDEX] = codebook[threadIdx.x]; }
//
KERNEL constant_copied_to_shared(const unsigned char* codes, float* y) {
  __shared__ float copy[256];
  copy[threadIdx.x] = codebook[threadIdx.x];
  __syncthreads();
  y[INDEX] = copy[codes[INDEX]];
}
//
KERNEL constant_by_warp(float* y) { y[INDEX] = codebook[threadIdx.x / 32]; }
//
KERNEL constant_by_block(const int* codes, float* y) { y[INDEX] = codebook[codes[blockIdx.x]]; }
//
KERNEL constant_at_a_shuffled_code(const int* codes, float* y) { y[INDEX] = codebook[__shfl_sync(~0u, codes[INDEX], 3)]; }
//
KERNEL constant_in_a_loop(float* y, int n) {
  for (int k = 0; k < n; ++k) y[INDEX] = y[INDEX] * codebook[k] + 1;
}
//
KERNEL switch_on_data(const int* codes, float* y) {
  float v = y[INDEX];
  switch (codes[INDEX]) {
    case 0: v = __sinf(v); break;
    case 1: v = __cosf(v); break;
    case 2: v = __expf(v); break;
    case 3: v = __logf(v); break;
    case 4: v = rsqrtf(v); break;
    case 5: v = v * v; break;
    case 6: v = 3 - v; break;
    case 7: v = floorf(v); break;
  }
  y[INDEX] = v;
}

// narrow-access
KERNEL shuffled_runs(const unsigned char* x, int* y) {
  const unsigned char* own = x + 4 * size_t{INDEX ^ 5};
  y[INDEX] = own[0] + own[1] * own[2] + own[3];
}
//
KERNEL shuffled_words(const uchar4* x, int* y) {
  const uchar4 v = x[INDEX ^ 5];
  y[INDEX] = v.x + v.y * v.z + v.w;
}
//
KERNEL shuffled_triples(const unsigned char* x, int* y) {
  const unsigned char* own = x + 3 * size_t{INDEX ^ 5};
  y[INDEX] = own[0] + own[1] * own[2];
}

template <bool WAITS>
__device__ __forceinline__ void timed(volatile float* x, long long* cycles, int n) {
  float v = x[threadIdx.x];
  if (WAITS && v < 0) return;
  const long long start = clock64();
#pragma unroll 1
  for (int k = 0; k < n; ++k) v += 1.5f;
  const long long stop = clock64();
  x[threadIdx.x] = v;
  *cycles = stop - start;
}
// load-in-timed-region
KERNEL seed_in_flight(float* x, long long* cycles, int n) { timed<false>(x, cycles, n); }
//
KERNEL seed_awaited(float* x, long long* cycles, int n) { timed<true>(x, cycles, n); }
//
KERNEL load_timed_on_purpose(volatile float* x, long long* cycles) {
  const long long start = clock64();
  x[threadIdx.x] = x[threadIdx.x] + 1;
  *cycles = clock64() - start;
}
