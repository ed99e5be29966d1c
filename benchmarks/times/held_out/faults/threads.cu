// Hazards of registers, arithmetic and grids. As in memory.cu, FIXED or the launch mends each.
#include "../common.cuh"
#include <cstdint>
#include <type_traits>

// Steps of a neuron's voltage, with constants written as doubles.
template <int FIXED>
__global__ void neurons(const float* __restrict__ currents, float* __restrict__ y, int steps) {
  using Real = std::conditional_t<FIXED, float, double>;
  const float current = currents[global_x()];
  float v = -1, w = 1;
  for (int step = 0; step < steps; ++step) {
    v += Real(0.01) * (v - Real(0.333) * v * v * v - w + current);
    w += Real(0.0008) * (v + Real(0.7) - Real(0.8) * w);
  }
  y[global_x()] = v;
}

template <int FIXED>
__global__ void fahrenheit(const float4* __restrict__ x, float4* __restrict__ y) {
  using Real = std::conditional_t<FIXED, float, double>;
  const auto turned = [](float c) { return float(Real(1.8) * c + Real(32)); };
  const float4 c = x[global_x()];
  y[global_x()] = make_float4(turned(c.x), turned(c.y), turned(c.z), turned(c.w));
}

// Gradient magnitudes summed by one of 16 directions, for each cell.
template <int FIXED>
__global__ void orientations(const float2* __restrict__ gradients, float* __restrict__ y, int cells, int samples) {
  float bins[16] = {};
#pragma unroll 4
  for (int s = 0; s < samples; ++s) {
    const float2 g = gradients[s * cells + global_x()];
    const float size = fabsf(g.x) + fabsf(g.y);
    const int bin = 8 * (g.y < 0) + min(max(int(4 + 4 * __fdividef(g.x, size)), 0), 7);
    if (FIXED) {
      UNROLLED(k, 16) bins[k] += k == bin ? size : 0;
    } else {
      bins[bin] += size;
    }
  }
  UNROLLED(k, 16) y[k * cells + global_x()] = bins[k];
}

// A ring of 40 variables a thread, stepped in place.
template <int FIXED>
__global__ void __launch_bounds__(256, FIXED ? 4 : 8) weather_rings(float* state, int steps) {
  float* own = state + 40 * 256 * blockIdx.x + threadIdx.x;
  float v[40];
  UNROLLED(k, 40) v[k] = own[256 * k];
#pragma unroll 1
  for (int step = 0; step < steps; ++step)
    UNROLLED(k, 40) v[k] += 0.001f * ((v[(k + 1) % 40] - v[(k + 38) % 40]) * v[(k + 39) % 40] - v[k] + 8);
  UNROLLED(k, 40) own[256 * k] = v[k];
}

// Half of the walkers take each of two maps.
template <int FIXED>
__global__ void two_maps(float* x, int steps) {
  float v = x[global_x()];
  if ((FIXED ? threadIdx.x / 32 : threadIdx.x) % 2) {
    for (int step = 0; step < steps; ++step) v = 3.7f * v * (1 - v);
  } else {
    for (int step = 0; step < steps; ++step) v = 1.9f * fminf(v, 1 - v);
  }
  x[global_x()] = v;
}

// A kernel density estimate.
template <int FIXED>
__global__ void densities(const float* __restrict__ samples, float* __restrict__ y, float width, int n) {
  const float place = 1e-5f * global_x(), inverse = 1 / width;
  float total = 0;
  for (int j = 0; j < n; ++j) {
    const float u = FIXED ? (place - samples[j]) * inverse : (place - samples[j]) / width;
    total += fmaxf(1 - u * u, 0);
  }
  y[global_x()] = total;
}

// From (batch, token, head, 64) to (batch, head, token, 64), in pairs of halves.
template <int FIXED>
__global__ void split_heads(const half2* __restrict__ x, half2* __restrict__ y, int64_t tokens, int64_t heads) {
  using Index = std::conditional_t<FIXED, unsigned, int64_t>;
  const Index t = tokens, h = heads;
  UNROLLED(k, 4) {
    const Index i = (Index(blockIdx.x) * 4 + k) * 256 + threadIdx.x, row = i / 32;
    y[i] = x[((row / t / h * t + row % t) * h + row / t % h) * 32 + i % 32];
  }
}

// The product of a's transpose and b, through shared tiles. Blocks of 16x16.
template <int FIXED>
__global__ void covariances(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ y, int n, int depth) {
  constexpr int T = FIXED ? 4 : 1;
  __shared__ float left[16][FIXED ? 80 : 16], right[16][FIXED ? 80 : 16];  // Two rows share no bank.
  const int tx = threadIdx.x, ty = threadIdx.y, row = 16 * T * blockIdx.y, column = 16 * T * blockIdx.x;
  float sums[T][T] = {};
  for (int first = 0; first < depth; first += 16) {
    UNROLLED(i, T) {
      left[ty][tx + 16 * i] = a[(first + ty) * n + row + tx + 16 * i];
      right[ty][tx + 16 * i] = b[(first + ty) * n + column + tx + 16 * i];
    }
    __syncthreads();
    UNROLLED(k, 16) UNROLLED(i, T) UNROLLED(j, T) sums[i][j] += left[k][ty + 16 * i] * right[k][tx + 16 * j];
    __syncthreads();
  }
  UNROLLED(i, T) UNROLLED(j, T) y[(row + ty + 16 * i) * n + column + tx + 16 * j] = sums[i][j];
}

// A warp brings a row of 128 to unit length.
__global__ void unit_rows(const float4* __restrict__ x, float4* __restrict__ y) {
  const float4 v = x[global_x()];
  const float scale = rsqrtf(lanes_sum<32>(v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w) + 1e-6f);
  y[global_x()] = make_float4(scale * v.x, scale * v.y, scale * v.z, scale * v.w);
}

// Reverses runs of 1,024, in a buffer that is given far more room than it needs.
__global__ void reverse_runs(const float* __restrict__ x, float* __restrict__ y) {
  extern __shared__ float run[];
  const int first = 1024 * blockIdx.x + threadIdx.x;
  UNROLLED(k, 4) run[256 * k + threadIdx.x] = x[first + 256 * k];
  __syncthreads();
  UNROLLED(k, 4) y[first + 256 * k] = run[1023 - 256 * k - threadIdx.x];
}
