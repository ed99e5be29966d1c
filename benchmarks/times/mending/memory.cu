// Streams and stencils.
#include <cuda_fp16.h>

#define EACH(k, n) _Pragma("unroll") for (int k = 0; k < (n); ++k)

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T at[N];
};

// Unlike half2 it is copied as plain bytes, so a Pack of them moves in one access.
struct alignas(4) Halves {
  half x, y;
};

__device__ Halves halves(float x, float y) {
  const half2 pair = __floats2half2_rn(x, y);
  return {pair.x, pair.y};
}

__device__ int thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int thread_y() { return blockIdx.y * blockDim.y + threadIdx.y; }

template <int N>
__global__ void adam_step(Pack<float, N>* weights, const Pack<float, N>* gradients, Pack<float, N>* means,
                          Pack<float, N>* squares, int n) {
  for (int i = thread_x(); i < n / N; i += gridDim.x * blockDim.x) {
    auto w = weights[i], g = gradients[i], m = means[i], s = squares[i];
    EACH(k, N) {
      m.at[k] = 0.9f * m.at[k] + 0.1f * g.at[k];
      s.at[k] = 0.99f * s.at[k] + 0.01f * g.at[k] * g.at[k];
      w.at[k] -= 1e-3f * m.at[k] / (sqrtf(s.at[k]) + 1e-8f);
    }
    weights[i] = w, means[i] = m, squares[i] = s;
  }
}

// A token has `pairs` pairs, in heads of 64 pairs.
template <int N>
__global__ void rotary(const Pack<Halves, N>* x, Pack<Halves, N>* y, int pairs, int n) {
  const int i = thread_x();
  if (i >= n / N) return;
  auto own = x[i];
  const float position = i * N / pairs % 2048;
  EACH(k, N) {
    float sine, cosine;
    __sincosf(position * exp2f((i * N + k) % 64 * -0.2f), &sine, &cosine);
    const float2 pair = {own.at[k].x, own.at[k].y};
    own.at[k] = halves(pair.x * cosine - pair.y * sine, pair.x * sine + pair.y * cosine);
  }
  y[i] = own;
}

template <int N>
__global__ void unpack_nibbles(const Pack<unsigned char, N>* codes, const float* scales, Pack<Halves, N>* y, int n) {
  const int i = thread_x();
  if (i >= n / N) return;
  const auto own = codes[i];
  const float scale = scales[i * N / 64];
  Pack<Halves, N> out;
  EACH(k, N) out.at[k] = halves(((own.at[k] & 15) - 8) * scale, ((own.at[k] >> 4) - 8) * scale);
  y[i] = out;
}

// Records of 7 floats become 7 columns. `n` is a multiple of the block.
template <int STAGED>
__global__ void split_records(const float* records, float* columns, int n) {
  extern __shared__ float stage[];
  const float* own = records + 7 * thread_x();
  if (STAGED) {
    EACH(k, 7) stage[k * blockDim.x + threadIdx.x] = records[(7 * blockIdx.x + k) * blockDim.x + threadIdx.x];
    __syncthreads();
  }
  EACH(k, 7) columns[k * n + thread_x()] = STAGED ? stage[7 * threadIdx.x + k] : own[k];
}

__global__ void enlarge(const float* small, float* large, int width, int height) {
  const int x = thread_x(), y = thread_y(), pitch = width / 2 + 2;
  if (x >= width || y >= height) return;
  const float u = 0.5f * x + 0.25f, v = 0.5f * y + 0.25f, a = u - floorf(u), b = v - floorf(v);
  const float* corner = small + int(v) * pitch + int(u);
  large[y * width + x] =
      (1 - b) * ((1 - a) * corner[0] + a * corner[1]) + b * ((1 - a) * corner[pitch] + a * corner[pitch + 1]);
}

template <int N>
__global__ void lookup_rows(const Pack<half, N>* table, const int* rows, Pack<half, N>* y, int width, int n) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, packs = width / N;
  if (row >= n) return;
  for (int i = threadIdx.x; i < packs; i += blockDim.x) y[row * packs + i] = table[rows[row] * packs + i];
}

template <int BY_PIXEL>
__global__ void image_to_columns(const float* image, float* columns, int side, int n) {
  const int area = side * side, i = thread_x();
  if (i >= (BY_PIXEL ? n : 9 * n)) return;
  const int pixel = i % area, x = pixel % side, y = pixel / side, channel = i / area / (BY_PIXEL ? 1 : 9);
  EACH(k, BY_PIXEL ? 9 : 1) {
    const int tap = BY_PIXEL ? k : i / area % 9, u = x + tap % 3 - 1, v = y + tap / 3 - 1;
    const bool inside = u >= 0 && u < side && v >= 0 && v < side;
    columns[(9 * channel + tap) * area + pixel] = inside ? image[channel * area + v * side + u] : 0;
  }
}

template <int N>
__global__ void bloom_lookup(const unsigned* keys, const unsigned* filter, unsigned char* found, int words, int n) {
  EACH(k, N) {
    const int i = (blockIdx.x * N + k) * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned hash = keys[i], all = 1;
    EACH(round, 2) {
      hash = (hash ^ hash >> 15) * 0x9e3779b1u + round;
      all &= filter[__umulhi(hash, words)] >> (hash & 31);
    }
    found[i] = all;
  }
}

// Eighth order in space. A thread walks `depth` planes, and keeps its column in registers.
__global__ void wave_step(const float* __restrict__ now, float* __restrict__ then, int side, int depth) {
  const int x = thread_x() + 4, y = thread_y() + 4, pitch = side + 8, slab = pitch * pitch;
  const float weights[5] = {-8.5f, 1.6f, -0.2f, 0.025f, -0.002f};
  int at = (blockIdx.z * depth + 4) * slab + y * pitch + x;
  float column[9];
  EACH(k, 8) column[k + 1] = now[at + (k - 4) * slab];
  for (int z = 0; z < depth; ++z, at += slab) {
    EACH(k, 8) column[k] = column[k + 1];
    column[8] = now[at + 4 * slab];
    float sum = weights[0] * column[4];
    EACH(k, 4) {
      const int r = k + 1;
      sum += weights[r] *
             (column[4 + r] + column[4 - r] + now[at + r] + now[at - r] + now[at + r * pitch] + now[at - r * pitch]);
    }
    then[at] = 2 * column[4] - then[at] + 0.01f * sum;
  }
}

// The image has a border of one pixel.
template <int ROWS>
__global__ void sobel(const unsigned char* image, unsigned char* edges, int width, int height) {
  const int x = thread_x(), y = thread_y() * ROWS;
  if (x >= width || y >= height) return;
  int smooth[ROWS + 2], slope[ROWS + 2];
  EACH(k, ROWS + 2) {
    const unsigned char* row = image + (y + k) * (width + 2) + x;
    smooth[k] = row[0] + 2 * row[1] + row[2], slope[k] = row[2] - row[0];
  }
  EACH(k, ROWS) {
    const int size = abs(smooth[k + 2] - smooth[k]) + abs(slope[k] + 2 * slope[k + 1] + slope[k + 2]);
    edges[(y + k) * width + x] = min(size, 255);
  }
}

// 64 taps. Each thread makes N neighbouring outputs from a tile in shared memory.
template <int N>
__global__ void fir_filter(const float* x, const float* taps, float* y) {
  __shared__ float tile[128 * N + 64], weights[64];
  const int first = blockIdx.x * 128 * N;
  for (int i = threadIdx.x; i < 128 * N + 64; i += 128) tile[i] = x[first + i];
  if (threadIdx.x < 64) weights[threadIdx.x] = taps[threadIdx.x];
  __syncthreads();
  float sums[N] = {};
  EACH(tap, 64) EACH(k, N) sums[k] += weights[tap] * tile[N * threadIdx.x + k + tap];
  EACH(k, N) y[first + N * threadIdx.x + k] = sums[k];
}

template <int PLANAR>
__global__ void lattice_boltzmann(const float* before, float* after, int width, int height) {
  const int x = thread_x(), y = thread_y();
  if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
  const auto place = [=](int cell, int way) { return PLANAR ? way * width * height + cell : 9 * cell + way; };
  float f[9], density = 0.5f, u = 0, v = 0;
  EACH(way, 9) {
    const int dx = way % 3 - 1, dy = way / 3 - 1;
    f[way] = before[place((y - dy) * width + x - dx, way)];
    density += f[way], u += dx * f[way], v += dy * f[way];
  }
  u /= density, v /= density;
  EACH(way, 9) {
    const float along = (way % 3 - 1) * u + (way / 3 - 1) * v, weight = way == 4 ? 0.44f : way % 2 ? 0.11f : 0.03f;
    const float rest = weight * density * (1 + 3 * along + 4.5f * along * along - 1.5f * (u * u + v * v));
    after[place(y * width + x, way)] = f[way] + 1.2f * (rest - f[way]);
  }
}

// The image has a border of two pixels. Thirteen passes of a bubble sort leave the median.
__global__ void median_5x5(const float* image, float* y, int width, int height) {
  const int column = thread_x(), row = thread_y();
  if (column >= width || row >= height) return;
  float v[25];
  EACH(k, 25) v[k] = image[(row + k / 5) * (width + 4) + column + k % 5];
  EACH(pass, 13) EACH(k, 24 - pass) {
    const float low = fminf(v[k], v[k + 1]);
    v[k + 1] = fmaxf(v[k], v[k + 1]), v[k] = low;
  }
  y[row * width + column] = v[12];
}

// 7x7 on planes of 56x56, which have a border of three.
template <int ROWS>
__global__ void depthwise(const float* __restrict__ x, const float* __restrict__ filters, float* y) {
  const int plane = blockIdx.x, row = thread_y() * ROWS;
  float sums[ROWS] = {};
  EACH(k, ROWS) EACH(tap, 49) {
    sums[k] += filters[49 * plane + tap] * x[(plane * 62 + row + k + tap / 7) * 62 + threadIdx.x + tap % 7];
  }
  EACH(k, ROWS) y[(plane * 56 + row + k) * 56 + threadIdx.x] = sums[k];
}
