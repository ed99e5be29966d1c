// Hazards of memory. Each template has one, which FIXED mends as its remedy says. Sizes are multiples of the blocks.
#include "../common.cuh"
#include <cstdint>

// One step of a wave on a square with a border. Blocks of 16x16.
template <int FIXED>
__global__ void wave_step(const float* __restrict__ now, float* __restrict__ before, int side) {
  const int row = FIXED ? global_y() : global_x(), column = FIXED ? global_x() : global_y();
  const int at = (row + 1) * side + column;
  before[at] = 1.6f * now[at] - before[at] + 0.1f * (now[at - side] + now[at + side] + now[at - 1] + now[at + 1]);
}

// From 64 planes to pixels of 64 channels. Blocks of 32x8.
template <int FIXED>
__global__ void channels_last(const float* __restrict__ x, float* __restrict__ y, int pixels) {
  __shared__ float tile[32][33];
  const int pixel = 32 * blockIdx.y, channel = 32 * blockIdx.x, lane = threadIdx.x;
  UNROLLED(k, 4) {
    const int row = threadIdx.y + 8 * k;
    const float value = x[(channel + row) * pixels + pixel + lane];
    if (FIXED) tile[row][lane] = value;
    else y[(pixel + lane) * 64 + channel + row] = value;
  }
  if (!FIXED) return;
  __syncthreads();
  UNROLLED(k, 4) y[(pixel + threadIdx.y + 8 * k) * 64 + channel + lane] = tile[lane][threadIdx.y + 8 * k];
}

// Two of an order's six fields.
template <int FIXED>
__global__ void revenues(const float* __restrict__ orders, float* __restrict__ y, int n) {
  UNROLLED(k, 4) {
    const int i = (4 * blockIdx.x + k) * 256 + threadIdx.x;
    y[i] = FIXED ? orders[n + i] * orders[4 * n + i] : orders[6 * i + 1] * orders[6 * i + 4];
  }
}

// A long orbit for each pixel, and one store.
template <int FIXED>
__global__ void orbits(float* __restrict__ y, int side, int steps) {
  const int row = FIXED ? global_y() : global_x(), column = FIXED ? global_x() : global_y();
  float a = 1e-4f * row, b = 1e-4f * column;
  for (int step = 0; step < steps; ++step) {
    const float next = 1 - 1.4f * a * a + b;
    b = 0.3f * a, a = next;
  }
  y[row * side + column] = a;
}

// Discounted returns of 128 episodes of 32 steps a block.
template <int FIXED>
__global__ void discounted_returns(const float* __restrict__ rewards, float* __restrict__ y) {
  __shared__ float tile[128][32 + FIXED];
  const int first = 4096 * blockIdx.x + threadIdx.x, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  UNROLLED(k, 32) tile[4 * k + warp][lane] = rewards[first + 128 * k];
  __syncthreads();
  float total = 0;
  UNROLLED(k, 32) tile[threadIdx.x][31 - k] = total = 0.99f * total + tile[threadIdx.x][31 - k];
  __syncthreads();
  UNROLLED(k, 32) y[first + 128 * k] = tile[4 * k + warp][lane];
}

// Each thread keeps 16 running maxima in shared memory.
template <int FIXED>
__global__ void sketches(const unsigned* __restrict__ keys, unsigned* __restrict__ y, int trips) {
  __shared__ unsigned slots[256 * 16];
  const auto slot = [&](int k) -> unsigned& { return slots[FIXED ? 256 * k + threadIdx.x : 16 * threadIdx.x + k]; };
  UNROLLED(k, 16) slot(k) = 0;
  const unsigned key = keys[global_x()];
  for (int trip = 0; trip < trips; ++trip) slot(trip % 16) = max(slot(trip % 16), key * (2 * trip + 1));
  unsigned mixed = 0;
  UNROLLED(k, 16) mixed ^= slot(k);
  y[global_x()] = mixed;
}

// Transposes patches of 16x16, four a block.
template <int FIXED>
__global__ void turn_patches(const float* __restrict__ x, float* __restrict__ y) {
  __shared__ float tile[4][16][16];
  const int row = threadIdx.x / 16, column = threadIdx.x % 16, first = 1024 * blockIdx.x + threadIdx.x;
  UNROLLED(k, 4) tile[k][row][column ^ (FIXED ? row & 14 : 0)] = x[first + 256 * k];
  __syncthreads();
  UNROLLED(k, 4) y[first + 256 * k] = tile[k][column][row ^ (FIXED ? column & 14 : 0)];
}

// Sums of absolute differences between descriptors of 16 bytes.
template <int FIXED>
__global__ void descriptor_gaps(const uint8_t* __restrict__ a, const uint8_t* __restrict__ b, int* __restrict__ y) {
  const int i = global_x();
  int total = 0;
  if (FIXED) {
    const uint4 p = reinterpret_cast<const uint4*>(a)[i], q = reinterpret_cast<const uint4*>(b)[i];
    const unsigned left[] = {p.x, p.y, p.z, p.w}, right[] = {q.x, q.y, q.z, q.w};
    UNROLLED(k, 16) total += abs(int(left[k / 4] >> k % 4 * 8 & 255) - int(right[k / 4] >> k % 4 * 8 & 255));
  } else {
    UNROLLED(k, 16) total += abs(a[16 * i + k] - b[16 * i + k]);
  }
  y[i] = total;
}

template <int FIXED>
__global__ void box_overlaps(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ y) {
  const int i = global_x();
  const auto box = [&](const float* all) {
    if (FIXED) return reinterpret_cast<const float4*>(all)[i];
    return make_float4(all[4 * i], all[4 * i + 1], all[4 * i + 2], all[4 * i + 3]);
  };
  const float4 p = box(a), q = box(b);
  y[i] = fmaxf(fminf(p.z, q.z) - fmaxf(p.x, q.x), 0) * fmaxf(fminf(p.w, q.w) - fmaxf(p.y, q.y), 0);
}

__constant__ float window[64];

// Tapers frames of 64 samples.
template <int FIXED>
__global__ void taper(const float* __restrict__ x, const float* __restrict__ table, float* __restrict__ y) {
  UNROLLED(k, 4) {
    const int i = (4 * blockIdx.x + k) * 256 + threadIdx.x;
    y[i] = x[i] * (FIXED ? __ldg(table + threadIdx.x % 64) : window[threadIdx.x % 64]);
  }
}

// Counts of 1,024 kinds of event.
template <int FIXED>
__global__ void event_counts(const int* __restrict__ kinds, int* counts, int n) {
  __shared__ int own[1024];
  if (FIXED) {
    UNROLLED(k, 4) own[256 * k + threadIdx.x] = 0;
    __syncthreads();
  }
  for (int i = global_x(); i < n; i += gridDim.x * 256) atomicAdd((FIXED ? own : counts) + kinds[i], 1);
  if (!FIXED) return;
  __syncthreads();
  UNROLLED(k, 4) atomicAdd(counts + 256 * k + threadIdx.x, own[256 * k + threadIdx.x]);
}

template <int FIXED>
__global__ void kinetic_energy(const float4* __restrict__ bodies, float* total) {
  const float4 body = bodies[global_x()];
  float energy = 0.5f * body.w * (body.x * body.x + body.y * body.y + body.z * body.z);
  if (FIXED) energy = lanes_sum<32>(energy);
  if (!FIXED || threadIdx.x % 32 == 0) atomicAdd(total, energy);
}

template <int FIXED>
__global__ void masked_frames(const uint8_t* __restrict__ frame, const uint8_t* __restrict__ mask, uint8_t* __restrict__ y) {
  const int i = global_x();
  if (FIXED) {
    const uint4 p = reinterpret_cast<const uint4*>(frame)[i], q = reinterpret_cast<const uint4*>(mask)[i];
    reinterpret_cast<uint4*>(y)[i] = make_uint4(p.x & q.x, p.y & q.y, p.z & q.z, p.w & q.w);
  } else {
    y[i] = frame[i] & mask[i];
  }
}

// Each column's smoothed series. The store may alias the next load.
template <int FIXED>
__global__ void smooth_series(const float* x, float* y, int width, int steps) {
  constexpr int TRIPS = FIXED ? 4 : 1;
  float level = 0;
#pragma unroll 1
  for (int step = 0; step < steps; step += TRIPS) {
    float values[TRIPS];
    UNROLLED(k, TRIPS) values[k] = x[(step + k) * width + global_x()];
    UNROLLED(k, TRIPS) y[(step + k) * width + global_x()] = level += 0.1f * (values[k] - level);
  }
}

// The blocks along y share the rows.
__global__ void bias_gradient(const float* __restrict__ dy, float* out, int width, int rows) {
  float total = 0;
#pragma unroll 8
  for (int row = blockIdx.y; row < rows; row += gridDim.y) total += dy[row * width + global_x()];
  atomicAdd(out + global_x(), total);
}
