// Hazards of registers, arithmetic and grids. As in memory.cu, FIXED or the launch mends each.
#include "../../../held_out/common.cuh"
#include <cstdint>
#include <type_traits>

// Each thread feels the sources' pull on six bodies.
template <int FIXED>
__global__ void __launch_bounds__(256, FIXED ? 3 : 6) pulls(const float4* __restrict__ bodies, float4* __restrict__ out, int sources) {
  float4 own[6], pull[6] = {};
  UNROLLED(k, 6) own[k] = bodies[(6 * blockIdx.x + k) * 256 + threadIdx.x];
#pragma unroll 1
  for (int j = 0; j < sources; ++j) {
    const float4 other = bodies[j];
    UNROLLED(k, 6) {
      const float x = other.x - own[k].x, y = other.y - own[k].y, z = other.z - own[k].z;
      const float inverse = rsqrtf(x * x + y * y + z * z + 0.01f), force = other.w * inverse * inverse * inverse;
      pull[k].x += force * x, pull[k].y += force * y, pull[k].z += force * z;
    }
  }
  UNROLLED(k, 6) out[(6 * blockIdx.x + k) * 256 + threadIdx.x] = pull[k];
}

// A sum over the last 32 samples of each channel, from a ring.
template <int FIXED>
__global__ void moving_sums(const float* __restrict__ x, float* __restrict__ y, int channels, int samples) {
  constexpr int TRIPS = FIXED ? 32 : 8;
  float ring[32] = {}, sum = 0;
#pragma unroll 1
  for (int first = 0; first < samples; first += TRIPS) {
    UNROLLED(k, TRIPS) {
      const int at = (first + k) * channels + global_x(), slot = FIXED ? k : (first + k) % 32;
      const float value = x[at];
      y[at] = sum += value - ring[slot];
      ring[slot] = value;
    }
  }
}

struct Camera { float view[4][4], projection[4][4]; };
__device__ __noinline__ float4 transformed(const float (&m)[4][4], float4 p) {
  float out[4];
  UNROLLED(r, 4) out[r] = m[r][0] * p.x + m[r][1] * p.y + m[r][2] * p.z + m[r][3] * p.w;
  return {out[0], out[1], out[2], out[3]};
}
__global__ void project_copied(Camera camera, const float4* __restrict__ x, float4* __restrict__ y) {
  y[global_x()] = transformed(camera.projection, transformed(camera.view, x[global_x()]));
}
__global__ void project_in_place(const __grid_constant__ Camera camera, const float4* __restrict__ x, float4* __restrict__ y) {
  y[global_x()] = transformed(camera.projection, transformed(camera.view, x[global_x()]));
}

template <int FIXED>
__global__ void mish(const Vector<float, 4>* __restrict__ x, Vector<float, 4>* __restrict__ y) {
  auto own = x[global_x()];
  for (float& each : own.at) each = FIXED ? each * tanhf(logf(1.0f + expf(each))) : float(each * tanh(log(1.0 + exp(1.0 * each))));
  y[global_x()] = own;
}

// A warp sums a row's squares.
template <int FIXED>
__global__ void row_energies(const float4* __restrict__ x, float* __restrict__ y, int length) {
  std::conditional_t<FIXED, float, double> sum = 0;
#pragma unroll 4
  for (int k = threadIdx.x % 32; k < length; k += 32) {
    const float4 v = x[global_x() / 32 * length + k];
    sum += v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w;
  }
  const float total = lanes_sum<32>(sum);
  if (threadIdx.x % 32 == 0) y[global_x() / 32] = total;
}

// Each of three kinds of cell has its own equation. The fix sorts the cells by kind.
__global__ void react(const int* __restrict__ kinds, float2* __restrict__ cells, int steps) {
  const int kind = kinds[global_x()];
  float u = cells[global_x()].x, v = cells[global_x()].y;
  if (kind == 0) for (int k = 0; k < steps; ++k) u += 0.01f * (u - u * u * u - v), v += 0.001f * (u - 0.8f * v);
  else if (kind == 1) for (int k = 0; k < steps; ++k) u += 0.01f * v, v += 0.01f * ((1 - u * u) * v - u);
  else for (int k = 0; k < steps; ++k) u += 0.01f * u * (1 - v), v += 0.01f * v * (u - 1);
  cells[global_x()] = {u, v};
}

// The columns of a 3x3 convolution over planes of 58x58.
template <int FIXED>
__global__ void unfold(const half* __restrict__ x, half* __restrict__ y, int given_side, int given_window) {
  const int side = FIXED ? 56 : given_side, window = FIXED ? 3 : given_window, padded = side + window - 1;
  UNROLLED(k, 4) {
    const int i = (4 * blockIdx.x + k) * blockDim.x + threadIdx.x;
    const int column = i % side, row = i / side % side, tap = i / side / side;
    y[i] = x[(tap / window / window * padded + row + tap / window % window) * padded + column + tap % window];
  }
}

// Inverse-distance weighting of the stations' values, at each point of a map.
template <int FIXED>
__global__ void interpolate(const float4* __restrict__ stations, float* __restrict__ map, int count) {
  const float x = 0.001f * global_x(), y = 0.001f * global_y();
  float sum = 0;
  for (int k = 0; k < count; ++k) {
    const float4 s = stations[k];
    const float distance = (s.x - x) * (s.x - x) + (s.y - y) * (s.y - y) + s.w * s.w + 1e-3f;
    sum += FIXED ? __fdividef(s.z, distance) : s.z / distance;
  }
  map[global_y() * gridDim.x * blockDim.x + global_x()] = sum;
}

// A bank of filters of 64 taps. A thread has one result, or four samples of four filters. Blocks of 256.
template <int FIXED>
__global__ void filter_bank(const float* __restrict__ x, const float* __restrict__ filters, float* __restrict__ y, int n) {
  constexpr int EACH = FIXED ? 4 : 1, SPAN = 256 * EACH;
  __shared__ float signal[SPAN + 64], taps[EACH * 64];
  for (int i = threadIdx.x; i < SPAN + 64; i += 256) signal[i] = x[SPAN * blockIdx.x + i];
  if (threadIdx.x < EACH * 64) taps[threadIdx.x] = filters[EACH * 64 * blockIdx.y + threadIdx.x];
  __syncthreads();
  float sums[EACH][EACH] = {};
#pragma unroll 8
  for (int k = 0; k < 64; ++k)
    UNROLLED(f, EACH) UNROLLED(i, EACH) sums[f][i] += taps[64 * f + k] * signal[256 * i + threadIdx.x + k];
  UNROLLED(f, EACH) UNROLLED(i, EACH) y[(EACH * blockIdx.y + f) * n + SPAN * blockIdx.x + 256 * i + threadIdx.x] = sums[f][i];
}

// A forest of 96 trees of 255 nodes fills shared memory. The fix lets twice the threads share it.
extern __shared__ float thresholds[];
__global__ void walk_forest(const float* __restrict__ forest, const float* __restrict__ x, float* __restrict__ y, int n) {
  for (int i = threadIdx.x; i < 96 * 256; i += blockDim.x) thresholds[i] = forest[i];
  __syncthreads();
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) {
    const float feature = x[i];
    float sum = 0;
#pragma unroll 1
    for (int tree = 0; tree < 96; ++tree) {
      int node = 1;
      UNROLLED(level, 5) node = 2 * node + (feature > thresholds[256 * tree + node]);
      sum += thresholds[256 * tree + node];
    }
    y[i] = sum;
  }
}

// The grid shares the nonces evenly, whatever its size.
__global__ void __launch_bounds__(1024, 2) least_hashes(uint32_t* __restrict__ out, int nonces) {
  uint32_t least = ~0u;
#pragma unroll 1
  for (int nonce = global_x(); nonce < nonces; nonce += gridDim.x * blockDim.x) {
    uint32_t hash = nonce;
    UNROLLED(round, 16) hash = (hash ^ hash >> 15) * 0x2c1b3c6du + round;
    least = min(least, hash);
  }
  out[global_x()] = least;
}
