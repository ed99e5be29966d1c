// Reductions, atomics and FP64.
#include "common.cuh"

// A block for each row.
template <int N>
__global__ void softmax_gradient(const Vector<float, N>* y, const Vector<float, N>* dy, Vector<float, N>* dx,
                                 int width) {
  __shared__ float parts[32];
  const int first = blockIdx.x * (width / N), end = first + width / N, lane = threadIdx.x % 32;
  float total = 0;
  for (int i = first + threadIdx.x; i < end; i += blockDim.x) {
    const auto p = y[i], g = dy[i];
    UNROLLED(k, N) total += p.at[k] * g.at[k];
  }
  total = lanes_sum<32>(total);
  if (lane == 0) parts[threadIdx.x / 32] = total;
  __syncthreads();
  total = lanes_sum<32>(lane < blockDim.x / 32 ? parts[lane] : 0);
  for (int i = first + threadIdx.x; i < end; i += blockDim.x) {
    auto p = y[i], g = dy[i];
    UNROLLED(k, N) p.at[k] *= g.at[k] - total;
    dx[i] = p;
  }
}

// LANES lanes find the nearest of the known 256-bit descriptors to one query.
template <int LANES>
__global__ void match_descriptors(const uint4* queries, const uint4* known, unsigned* nearest, int count) {
  const int query = global_x() / LANES, lane = global_x() % LANES;
  const auto differing = [](uint4 a, uint4 b) {
    return __popc(a.x ^ b.x) + __popc(a.y ^ b.y) + __popc(a.z ^ b.z) + __popc(a.w ^ b.w);
  };
  const uint4 low = queries[2 * query], high = queries[2 * query + 1];
  unsigned best = ~0u;
  for (int i = lane; i < count; i += LANES)
    best = min(best, unsigned(differing(low, known[2 * i]) + differing(high, known[2 * i + 1])) << 20 | i);
  for (int step = LANES / 2; step; step /= 2) best = min(best, __shfl_xor_sync(~0u, best, step));
  if (lane == 0) nearest[query] = best;
}

// LANES lanes pick a token's best four of 64 experts.
template <int LANES>
__global__ void route_tokens(const float* logits, int* experts, float* gates) {
  const int token = global_x() / LANES, lane = global_x() % LANES;
  float own[64 / LANES];
  UNROLLED(k, 64 / LANES) own[k] = logits[token * 64 + k * LANES + lane];
  for (int rank = 0; rank < 4; ++rank) {
    float best = -INFINITY;
    int expert = 0;
    UNROLLED(k, 64 / LANES) if (own[k] > best) best = own[k], expert = k * LANES + lane;
    for (int step = LANES / 2; step; step /= 2) {
      const float rival = __shfl_xor_sync(~0u, best, step);
      const int other = __shfl_xor_sync(~0u, expert, step);
      if (rival > best || (rival == best && other < expert)) best = rival, expert = other;
    }
    UNROLLED(k, 64 / LANES) if (expert == k * LANES + lane) own[k] = -INFINITY;
    if (lane == 0) experts[4 * token + rank] = expert, gates[4 * token + rank] = 1 / (1 + expf(-best));
  }
}

// Counts each key in an open-addressed table, in which zero marks a free slot.
__global__ void count_by_key(const unsigned* keys, unsigned* table, unsigned* counts, int bits, int n) {
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) {
    const unsigned key = keys[i] + 1;
    unsigned slot = key * 2654435761u >> (32 - bits);
    for (int probe = 0; probe < 32; ++probe, slot = (slot + 1) & ((1 << bits) - 1)) {
      const unsigned found = atomicCAS(table + slot, 0, key);
      if (found == 0 || found == key) {
        atomicAdd(counts + slot, 1);
        break;
      }
    }
  }
}

// The histogram of distances between points of the unit cube. A block keeps COPIES of it.
template <int COPIES>
__global__ void pair_distances(const float4* points, unsigned* histogram, int others) {
  __shared__ unsigned bins[COPIES * 256];
  for (int i = threadIdx.x; i < COPIES * 256; i += blockDim.x) bins[i] = 0;
  __syncthreads();
  const float4 own = points[global_x()];
  for (int i = blockIdx.y * others; i < (blockIdx.y + 1) * others; ++i) {
    const float4 other = points[i];
    const float x = own.x - other.x, y = own.y - other.y, z = own.z - other.z;
    atomicAdd(bins + min(255, int(147 * sqrtf(x * x + y * y + z * z))) * COPIES + threadIdx.x % COPIES, 1);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
    unsigned total = 0;
    UNROLLED(k, COPIES) total += bins[bin * COPIES + k];
    if (total) atomicAdd(histogram + bin, total);
  }
}

// Draws a cloud of points. A pixel keeps the nearest point's inverse depth above its colour.
__global__ void splat_points(const float4* points, unsigned long long* frame, int width, int height, int n) {
  for (int i = global_x(); i < n; i += gridDim.x * blockDim.x) {
    const float4 point = points[i];
    const float nearness = 1 / (0.8f + point.z);
    const int x = width * (0.5f + (point.x - 0.5f) * nearness), y = height * (0.5f + (point.y - 0.5f) * nearness);
    if (x < 0 || x >= width || y < 0 || y >= height) continue;
    atomicMax(frame + y * width + x, (unsigned long long)__float_as_uint(nearness) << 32 | __float_as_uint(point.w));
  }
}

// A block differentiates a spectral element of 8 x 8 x 8 nodes along each axis. A thread takes LAYERS nodes.
template <int LAYERS, int PAD>
__global__ void element_gradient(const double* __restrict__ u, const double* __restrict__ derivative,
                                 double* __restrict__ gradient) {
  __shared__ double nodes[8][8][8 + PAD], d[8][8 + PAD];
  const int x = threadIdx.x, y = threadIdx.y, first = threadIdx.z * LAYERS, at = blockIdx.x * 512 + y * 8 + x;
  if (threadIdx.z == 0) d[y][x] = derivative[y * 8 + x];
  UNROLLED(k, LAYERS) nodes[first + k][y][x] = u[at + (first + k) * 64];
  __syncthreads();
  UNROLLED(k, LAYERS) {
    const int z = first + k;
    double along[3] = {};
    UNROLLED(i, 8) {
      along[0] += d[x][i] * nodes[z][y][i];
      along[1] += d[y][i] * nodes[z][i][x];
      along[2] += d[z][i] * nodes[i][y][x];
    }
    UNROLLED(axis, 3) gradient[axis * gridDim.x * 512 + at + z * 64] = along[axis];
  }
}

// The HLL flux of a gas between neighbouring cells. A cell holds density, velocity (three) and pressure.
template <int PLANAR>
__global__ void riemann_flux(const double* __restrict__ cells, double* __restrict__ fluxes, int n) {
  const int face = global_x();
  if (face >= n - 1) return;
  const auto at = [=](int cell, int field) { return PLANAR ? field * n + cell : cell * 5 + field; };
  double state[2][5], flux[2][5], slowest = 0, fastest = 0;
  UNROLLED(side, 2) {
    double q[5];
    UNROLLED(k, 5) q[k] = cells[at(face + side, k)];
    const double density = q[0] + 0.1, pressure = q[4] + 0.1, sound = sqrt(1.4 * pressure / density);
    state[side][0] = density;
    UNROLLED(k, 3) state[side][k + 1] = density * q[k + 1];
    state[side][4] = pressure / 0.4 + 0.5 * density * (q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
    UNROLLED(k, 5) flux[side][k] = state[side][k] * q[1];
    flux[side][1] += pressure, flux[side][4] += pressure * q[1];
    slowest = fmin(slowest, q[1] - sound), fastest = fmax(fastest, q[1] + sound);
  }
  UNROLLED(k, 5) {
    const double jump = slowest * fastest * (state[1][k] - state[0][k]);
    fluxes[at(face, k)] = (fastest * flux[0][k] - slowest * flux[1][k] + jump) / (fastest - slowest);
  }
}
