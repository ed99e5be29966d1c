// Each template has one hazard, which FIXED mends as its remedy says. Sizes are multiples of the blocks.
#include <cstdint>
#include <cuda_fp16.h>
#include <type_traits>
#define KERNEL template <int FIXED> __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS (gridDim.x * blockDim.x)
using In = const float* __restrict__;
using Out = float* __restrict__;

KERNEL transpose(In x, Out y, int n) {
  __shared__ float tile[32][32 + FIXED];
  const int across = 32 * blockIdx.x, down = 32 * blockIdx.y;
  for (int r = 0; r < 32; r += 8) tile[threadIdx.y + r][threadIdx.x] = x[(down + threadIdx.y + r) * n + across + threadIdx.x];
  __syncthreads();
  for (int r = 0; r < 32; r += 8) y[(across + threadIdx.y + r) * n + down + threadIdx.x] = tile[threadIdx.x][threadIdx.y + r];
}

KERNEL row_products(In x, Out y) {
  __shared__ float rows[128][8 + FIXED];
  for (int k = 0; k < 8; ++k) rows[(128 * k + threadIdx.x) / 8][threadIdx.x % 8] = x[1024 * blockIdx.x + 128 * k + threadIdx.x];
  __syncthreads();
  float total = 0;
#pragma unroll 4
  for (int k = 0; k < 128; ++k) total = total * 0.5f + rows[threadIdx.x][(k * 5 + k / 8) % 8];
  y[INDEX] = total;
}

KERNEL staged_once(In x, Out y, int steps) {
  __shared__ float staged[512];
  staged[(2 - FIXED) * threadIdx.x] = x[INDEX];
  __syncthreads();
  float value = staged[(2 - FIXED) * (threadIdx.x ^ 1)];
  for (int k = 0; k < steps; ++k) value = value * value * 0.25f + 0.5f;
  y[INDEX] = value;
}

KERNEL row_sums(In x, Out y, int rows, int columns) {
  float total = 0;
  for (int k = 0; k < columns; ++k) total += FIXED ? x[k * rows + INDEX] : x[INDEX * columns + k];
  y[INDEX] = total;
}

KERNEL add_images(In a, In b, Out y, int n) {
  const int fast = INDEX, slow = blockIdx.y * blockDim.y + threadIdx.y, at = FIXED ? slow * n + fast : fast * n + slow;
  y[at] = a[at] + b[at];
}

KERNEL plain_product(In a, In b, Out c, int n) {
  const int fast = INDEX, slow = blockIdx.y * blockDim.y + threadIdx.y;
  const int row = FIXED ? slow : fast, column = FIXED ? fast : slow;
  float total = 0;
  for (int k = 0; k < n; ++k) total += a[row * n + k] * b[k * n + column];
  c[row * n + column] = total;
}

template <class T, int N, int FIXED> struct alignas(FIXED ? N * sizeof(T) : sizeof(T)) Several { T each[N]; };

KERNEL invert_bytes(const Several<uint8_t, 16, FIXED>* __restrict__ x, Several<uint8_t, 16, FIXED>* __restrict__ y) {
  auto own = x[INDEX];
  for (auto& each : own.each) each = 200 - each;
  y[INDEX] = own;
}

KERNEL sum_of_four(const Several<float, 4, FIXED>* __restrict__ x, Out y) {
  const auto own = x[INDEX];
  y[INDEX] = own.each[0] + own.each[1] + own.each[2] + own.each[3];
}

template <int FIXED, int N> __global__ void __launch_bounds__(256, FIXED ? 2 : 8) many_sums(In x, Out y, int steps) {
  float sums[N];
  for (int k = 0; k < N; ++k) sums[k] = k;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const float value = x[step * THREADS + INDEX];
    for (int k = 0; k < N; ++k) sums[k] = sums[k] * value + k;
  }
  float total = 0;
  for (int k = 0; k < N; ++k) total += sums[k];
  y[INDEX] = total;
}

KERNEL own_bins(const int* __restrict__ x, int* __restrict__ y, int steps) {
  int bins[8] = {};
#pragma unroll 4
  for (int step = 0; step < steps; ++step) {
    const int bin = x[step * THREADS + INDEX] & 7;
    if (FIXED) for (int k = 0; k < 8; ++k) bins[k] += bin == k;
    else ++bins[bin];
  }
  for (int k = 0; k < 8; ++k) y[k * THREADS + INDEX] = bins[k];
}

KERNEL row_in_an_array(In x, Out y) {
  constexpr int UNROLL = FIXED ? 32 : 8;
  float row[32], total = 0;
#pragma unroll UNROLL
  for (int k = 0; k < 32; ++k) total += row[k] = x[k * THREADS + INDEX];
#pragma unroll UNROLL
  for (int k = 0; k < 32; ++k) y[k * THREADS + INDEX] = row[k] - total;
}

struct Curve { float terms[48]; };
__device__ __noinline__ float at_point(const Curve& curve, int degree, float x) {
  float y = 0;
#pragma unroll 1
  for (int k = degree; k >= 0; --k) y = y * x + curve.terms[k];
  return y;
}
__global__ void curve_copied(Curve curve, In x, Out y, int degree) { y[INDEX] = at_point(curve, degree, x[INDEX]); }
__global__ void curve_in_place(const __grid_constant__ Curve curve, In x, Out y, int degree) { y[INDEX] = at_point(curve, degree, x[INDEX]); }

KERNEL logistic_map(In x, Out y, int steps) {
  using Real = std::conditional_t<FIXED, float, double>;
  float value = x[INDEX];
  for (int k = 0; k < steps; ++k) value = Real(3.7) * value * (Real(1) - value);
  y[INDEX] = value;
}

KERNEL scale_and_shift(const float4* __restrict__ x, float4* __restrict__ y) {
  using Real = std::conditional_t<FIXED, float, double>;
  auto own = [](float value) { return float(Real(0.3) * value + Real(0.1)); };
  const float4 four = x[INDEX];
  y[INDEX] = {own(four.x), own(four.y), own(four.z), own(four.w)};
}

KERNEL histogram(const int* __restrict__ x, unsigned* bins, int steps) {
  __shared__ unsigned own[256];
  if (FIXED) own[threadIdx.x] = 0, __syncthreads();
  for (int step = 0; step < steps; ++step) atomicAdd((FIXED ? own : bins) + x[step * THREADS + INDEX], 1);
  if (FIXED) __syncthreads(), atomicAdd(bins + threadIdx.x, own[threadIdx.x]);
}

KERNEL total_of(In x, float* y) {
  float value = x[INDEX];
  for (int lanes = FIXED ? 16 : 0; lanes; lanes /= 2) value += __shfl_down_sync(~0u, value, lanes);
  if (!FIXED || threadIdx.x % 32 == 0) atomicAdd(y, value);
}

KERNEL add_into(In x, float* y) {
  const float value = x[INDEX];
  if (!FIXED) __threadfence();
  atomicAdd(y + INDEX, value);
}

KERNEL permuted(In x, Out y, int64_t a, int64_t b, int64_t c, int steps) {
  using Index = std::conditional_t<FIXED, unsigned, int64_t>;
  for (int step = 0; step < steps; ++step) {
    const Index at = Index(step) * THREADS + INDEX, rest = at / Index(c), top = rest / Index(b);
    y[at] = x[((rest - top * Index(b)) * Index(a) + top) * Index(c) + at - rest * Index(c)];
  }
}

KERNEL long_copy(const float4* __restrict__ x, float4* __restrict__ y, int64_t n) {
  using Index = std::conditional_t<FIXED, unsigned, int64_t>;
#pragma unroll 1
  for (Index at = INDEX; at < Index(n); at += THREADS) y[at] = x[at];
}

extern __shared__ char pool[];
KERNEL through_a_pool(In x, Out y, int steps) {
  float* own = (float*)(FIXED ? pool + (-(unsigned)__cvta_generic_to_shared(pool) & 127) : (char*)((size_t(pool) + 127) & ~size_t{127}));
  own[threadIdx.x] = x[INDEX];
  __syncthreads();
  float total = 0;
  for (int step = 0; step < steps; ++step) total += own[(threadIdx.x + step) & 255];
  y[INDEX] = total;
}

__constant__ float palette[256];
KERNEL look_up(const int* __restrict__ x, In colours, Out y, int steps) {
  __shared__ float copy[256];
  if (FIXED) copy[threadIdx.x] = colours[threadIdx.x], __syncthreads();
  for (int step = 0; step < steps; ++step) y[step * THREADS + INDEX] = (FIXED ? copy : palette)[x[step * THREADS + INDEX]];
}

KERNEL two_ways(In x, Out y, int steps) {
  float value = x[INDEX];
  if ((FIXED ? threadIdx.x / 32 : threadIdx.x) % 2) for (int k = 0; k < steps; ++k) value = value * value * 0.25f + 0.5f;
  else for (int k = 0; k < steps; ++k) value = fmaxf(value * 0.75f + 0.1f, 0.2f);
  y[INDEX] = value;
}

KERNEL uneven_trips(In x, Out y, int steps) {
  float value = x[INDEX];
  const int own = steps * (1 + (FIXED ? blockIdx.x : threadIdx.x) % 16);
#pragma unroll 8
  for (int k = 0; k < own; ++k) value = value * value * 0.25f + 0.5f;
  y[INDEX] = value;
}

KERNEL residues(const int* __restrict__ x, int* __restrict__ y, int modulus, int steps) {
  int value = x[INDEX];
  for (int k = 0; k < steps; ++k) value = (value * 31 + k) % (FIXED ? 1009 : modulus);
  y[INDEX] = value;
}

KERNEL damped(In x, Out y, float mass, int steps) {
  float place = x[INDEX], speed = 0;
  const float inverse = 1 / mass;
  for (int k = 0; k < steps; ++k) {
    speed -= FIXED ? (place + speed) * inverse : (place + speed) / mass;
    place += 0.01f * speed;
  }
  y[INDEX] = place;
}

template <class T, int FIXED> using Piece = Several<T, FIXED ? 16 / sizeof(T) : 1, 1>;

KERNEL scale_halves(const Piece<half, FIXED>* __restrict__ x, Piece<half, FIXED>* __restrict__ y, float factor) {
  auto own = x[INDEX];
  for (auto& each : own.each) each = __float2half(factor * __half2float(each));
  y[INDEX] = own;
}

KERNEL swish(const Piece<float, FIXED>* __restrict__ x, Piece<float, FIXED>* __restrict__ y) {
  auto own = x[INDEX];
  for (auto& each : own.each) each = __fdividef(each, 1 + __expf(-each));
  y[INDEX] = own;
}

KERNEL strided_sums(In x, Out y, int steps) {
  constexpr int UNROLL = FIXED ? 4 : 1;
  float total = 0;
#pragma unroll UNROLL
  for (int step = 0; step < steps; ++step) total += x[step * THREADS + INDEX];
  y[INDEX] = total;
}

__global__ void column_sums(In x, float* y, int rows) {
  float total = 0;
#pragma unroll 4
  for (int row = blockIdx.y; row < rows; row += gridDim.y) total += x[row * THREADS + INDEX];
  atomicAdd(y + INDEX, total);
}

__global__ void doubled(const float4* __restrict__ x, float4* __restrict__ y) {
  const float4 own = x[INDEX];
  y[INDEX] = {2 * own.x, 2 * own.y, 2 * own.z, 2 * own.w};
}

// Its launch decides how much shared memory it holds, and how its steps are shared out.
__global__ void iterate(In x, Out y, int steps) {
  float value = x[INDEX];
  for (int k = 0; k < steps; ++k) value = __sinf(value) + 0.5f;
  y[INDEX] = value;
}

KERNEL tiled_product(In a, In b, Out c, int n) {
  constexpr int EACH = FIXED ? 4 : 1, SIDE = 16 * EACH;
  __shared__ float left[SIDE][16], right[16][SIDE];
  const int row = SIDE * blockIdx.y + threadIdx.y, column = SIDE * blockIdx.x + threadIdx.x;
  float totals[EACH][EACH] = {};
  for (int first = 0; first < n; first += 16) {
    for (int i = 0; i < EACH; ++i) {
      left[threadIdx.y + 16 * i][threadIdx.x] = a[(row + 16 * i) * n + first + threadIdx.x];
      right[threadIdx.y][threadIdx.x + 16 * i] = b[(first + threadIdx.y) * n + column + 16 * i];
    }
    __syncthreads();
    for (int k = 0; k < 16; ++k)
      for (int i = 0; i < EACH; ++i)
        for (int j = 0; j < EACH; ++j) totals[i][j] += left[threadIdx.y + 16 * i][k] * right[k][threadIdx.x + 16 * j];
    __syncthreads();
  }
  for (int i = 0; i < EACH; ++i)
    for (int j = 0; j < EACH; ++j) c[(row + 16 * i) * n + column + 16 * j] = totals[i][j];
}

KERNEL blur_down(In x, Out y, int n) {
  constexpr int EACH = FIXED ? 4 : 1;
  const int first = EACH * (blockIdx.y * blockDim.y + threadIdx.y);
  float totals[EACH] = {};
#pragma unroll
  for (int k = 0; k < 31 + EACH - 1; ++k) {
    const float value = x[(first + k) * n + INDEX];
    for (int i = 0; i < EACH; ++i) if (k >= i && k - i < 31) totals[i] += value * (0.01f * (k - i + 1));
  }
  for (int i = 0; i < EACH; ++i) y[(first + i) * n + INDEX] = totals[i];
}

// Without the fix, an accumulator is read while products may still write to it.
KERNEL group_products(float4* y, int steps) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ __align__(128) uint32_t operands[1024];
  for (int k = threadIdx.x; k < 1024; k += 128) operands[k] = 0;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const uint64_t tile = __cvta_generic_to_shared(operands) >> 4 | 8 << 16 | 16ull << 32;
  float d[4] = {}, seen = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < 4; ++k)
      asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, 0;"
                   : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(tile));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(1 - FIXED) : "memory");
    seen += d[1];
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])::"memory");
  y[INDEX] = make_float4(d[0], d[1], d[2], d[3] + seen);
#endif
}
