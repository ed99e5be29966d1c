// Hazards of memory. Each template has one, which FIXED mends as its remedy says. Sizes are multiples of the blocks.
#include "../../../held_out/common.cuh"
#include <cstdint>
#include <cuda/atomic>
#include <type_traits>

// Squared distances between two sets of points of 32 coordinates. Blocks of 32x8.
template <int FIXED>
__global__ void pair_distances(const float4* __restrict__ a, const float4* __restrict__ b, float* __restrict__ out, int n) {
  __shared__ float4 left[32][8], right[32][8 + FIXED];
  const int own = 32 * threadIdx.y + threadIdx.x;
  left[own / 8][own % 8] = a[256 * blockIdx.y + own];
  right[own / 8][own % 8] = b[256 * blockIdx.x + own];
  __syncthreads();
  float sums[4] = {};
  UNROLLED(k, 8) {
    const float4 q = right[threadIdx.x][k];
    UNROLLED(i, 4) {
      const float4 p = left[threadIdx.y + 8 * i][k];
      const float x = p.x - q.x, y = p.y - q.y, z = p.z - q.z, w = p.w - q.w;
      sums[i] += x * x + y * y + z * z + w * w;
    }
  }
  UNROLLED(i, 4) out[(32 * blockIdx.y + threadIdx.y + 8 * i) * n + global_x()] = sums[i];
}

// Each thread votes into 32 counters of its own. Blocks of 128.
template <int FIXED>
__global__ void private_votes(const uint32_t* __restrict__ words, uint32_t* __restrict__ out, int steps) {
  __shared__ uint32_t votes[128][32 + FIXED];
  for (int bit = 0; bit < 32; ++bit) votes[threadIdx.x][bit] = 0;
  for (int step = 0; step < steps; ++step) {
    const uint32_t word = words[(blockIdx.x * steps + step) * 128 + threadIdx.x];
    UNROLLED(k, 4) votes[threadIdx.x][(step + 8 * k) % 32] += word >> 8 * k & 255;
  }
  __syncthreads();
  uint32_t total = 0;
  UNROLLED(row, 32) total += votes[threadIdx.x / 32 * 32 + row][threadIdx.x % 32];
  out[global_x()] = total;
}

// The fault has threadIdx.x on the slowest axis. The field has a halo of one plane on each side.
template <int FIXED>
__global__ void diffuse(const float* __restrict__ u, float* __restrict__ next, int side) {
  const int x = FIXED ? global_x() : global_z(), z = FIXED ? global_z() : global_x(), plane = side * side;
  const int at = (z + 1) * plane + global_y() * side + x;
  next[at] = 0.4f * u[at] + 0.1f * (u[at - 1] + u[at + 1] + u[at - side] + u[at + side] + u[at - plane] + u[at + plane]);
}

// Two of a particle's ten fields.
template <int FIXED>
__global__ void cool_particles(float* fields, float rate, int n) {
  const int i = global_x();
  const float density = fields[FIXED ? 3 * n + i : 10 * i + 3];
  fields[FIXED ? 8 * n + i : 10 * i + 8] *= 1 - rate * density;
}

// The payoff is one of eight statistics of a path, and is stored once.
template <int FIXED>
__global__ void asian_payoffs(float* __restrict__ statistics, int days) {
  uint32_t state = 2654435761u * global_x();
  float price = 1, sum = 0;
  for (int day = 0; day < days; ++day) {
    state = 1664525u * state + 1013904223u;
    sum += price *= __expf(0.02f * (__uint_as_float(state >> 9 | 0x3f800000) - 1.5f));
  }
  statistics[FIXED ? global_x() : 8 * global_x()] = fmaxf(sum - days, 0);
}

template <int FIXED>
__global__ void dequantise(const int8_t* __restrict__ x, const float* __restrict__ scales, Vector<half, 8>* __restrict__ y) {
  const int i = global_x();
  Vector<int8_t, 8> codes;
  if (FIXED) codes = reinterpret_cast<const Vector<int8_t, 8>*>(x)[i];
  else UNROLLED(k, 8) codes.at[k] = x[8 * i + k];
  Vector<half, 8> out;
  UNROLLED(k, 8) out.at[k] = __float2half(scales[i / 16] * codes.at[k]);
  y[i] = out;
}

__constant__ uint32_t crc_table[256];
template <int FIXED>
__global__ void checksums(const uint32_t* __restrict__ words, const uint32_t* table, uint32_t* __restrict__ out, int length) {
  uint32_t crc = ~0u;
  for (int k = 0; k < length; ++k) {
    crc ^= words[(blockIdx.x * length + k) * 256 + threadIdx.x];
    UNROLLED(byte, 4) crc = (FIXED ? __ldg(table + (crc & 255)) : crc_table[crc & 255]) ^ crc >> 8;
  }
  out[global_x()] = ~crc;
}

// The weight of each of 64 clusters.
template <int FIXED>
__global__ void cluster_weights(const unsigned* __restrict__ labels, const int* __restrict__ weights, int* totals) {
  __shared__ int own[64];
  if (FIXED) {
    if (threadIdx.x < 64) own[threadIdx.x] = 0;
    __syncthreads();
  }
  UNROLLED(k, 16) {
    const int i = (16 * blockIdx.x + k) * blockDim.x + threadIdx.x;
    atomicAdd((FIXED ? own : totals) + labels[i], weights[i]);
  }
  if (FIXED) {
    __syncthreads();
    if (threadIdx.x < 64) atomicAdd(totals + threadIdx.x, own[threadIdx.x]);
  }
}

// One loss for each image of a batch.
template <int FIXED>
__global__ void image_losses(const float4* __restrict__ a, const float4* __restrict__ b, float* losses) {
  const int i = blockIdx.y * gridDim.x * blockDim.x + global_x();
  const float4 p = a[i], q = b[i];
  float loss = fabsf(p.x - q.x) + fabsf(p.y - q.y) + fabsf(p.z - q.z) + fabsf(p.w - q.w);
  if (FIXED) loss = lanes_sum<32>(loss);
  if (!FIXED || threadIdx.x % 32 == 0) atomicAdd(losses + blockIdx.y, loss);
}

// A block adds one token's gradient to its row of the table.
template <int FIXED>
__global__ void embedding_gradient(const float* __restrict__ gradient, const unsigned* __restrict__ tokens, float* table) {
  float* row = table + 1024 * tokens[blockIdx.x];
  UNROLLED(k, 4) {
    const int column = 256 * k + threadIdx.x;
    cuda::atomic_ref<float, cuda::thread_scope_device>(row[column])
        .fetch_add(gradient[1024 * blockIdx.x + column], FIXED ? cuda::memory_order_relaxed : cuda::memory_order_seq_cst);
  }
}

// Nearest-neighbour upsampling by two. The sizes are the output's.
template <int FIXED>
__global__ void upsample(const float* __restrict__ x, float* __restrict__ y, int64_t height, int64_t width) {
  using Index = std::conditional_t<FIXED, unsigned, int64_t>;
  const Index h = height, w = width;
  UNROLLED(k, 4) {
    const Index i = (Index(blockIdx.x) * 4 + k) * blockDim.x + threadIdx.x;
    const Index column = i % w, row = i / w % h, plane = i / w / h;
    y[i] = x[(plane * (h / 2) + row / 2) * (w / 2) + column / 2];
  }
}

// Jacobi sweeps on a ring of 256 cells, between two buffers that are carved from dynamic shared memory.
extern __shared__ unsigned char arena[];
template <int FIXED>
__global__ void smooth_rings(const float* __restrict__ x, float* __restrict__ y, int sweeps) {
  float* cells = FIXED ? reinterpret_cast<float*>(arena + (-unsigned(__cvta_generic_to_shared(arena)) & 255))
                       : reinterpret_cast<float*>((reinterpret_cast<uintptr_t>(arena) + 255) / 256 * 256);
  float value = x[global_x()];
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    float* buffer = cells + 256 * (sweep & 1);
    buffer[threadIdx.x] = value;
    __syncthreads();
    value = 0.5f * value + 0.25f * (buffer[(threadIdx.x + 1) % 256] + buffer[(threadIdx.x + 255) % 256]);
  }
  y[global_x()] = value;
}

template <int FIXED>
__global__ void residual_relu(const Vector<half, FIXED ? 8 : 1>* __restrict__ x, Vector<half, FIXED ? 8 : 1>* __restrict__ y) {
  const auto skip = x[global_x()];
  auto own = y[global_x()];
  UNROLLED(k, FIXED ? 8 : 1) own.at[k] = __hmax(own.at[k] + skip.at[k], half(0.f));
  y[global_x()] = own;
}

// A moving average of weights. `n` is a multiple of four times the grid's threads.
template <int FIXED>
__global__ void average_weights(const float* weights, float* average, int n) {
  constexpr int TRIPS = FIXED ? 4 : 1;
  const int stride = gridDim.x * blockDim.x;
#pragma unroll 1
  for (int i = global_x(); i < n; i += TRIPS * stride) {
    float mixed[TRIPS];
    UNROLLED(k, TRIPS) mixed[k] = 0.99f * average[i + k * stride] + 0.01f * weights[i + k * stride];
    UNROLLED(k, TRIPS) average[i + k * stride] = mixed[k];
  }
}

// blockIdx.y is the pair of vectors, and the blocks along x share it.
__global__ void batched_dots(const float4* __restrict__ a, const float4* __restrict__ b, float* dots, int length) {
  float sum = 0;
#pragma unroll 4
  for (int i = global_x(); i < length; i += gridDim.x * blockDim.x) {
    const float4 p = a[blockIdx.y * length + i], q = b[blockIdx.y * length + i];
    sum += p.x * q.x + p.y * q.y + p.z * q.z + p.w * q.w;
  }
  sum = lanes_sum<32>(sum);
  if (threadIdx.x % 32 == 0) atomicAdd(dots + blockIdx.y, sum);
}
