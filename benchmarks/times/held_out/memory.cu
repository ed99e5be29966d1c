// Streams and stencils.
#include "common.cuh"

__device__ unsigned to_byte(float value) { return fminf(fmaxf(value, 0), 255); }

// A thread converts N pixels of a video frame. Each square of four pixels has one pair of chroma bytes.
template <int N>
__global__ void nv12_to_rgba(const Vector<unsigned char, N>* luma, const uchar2* chroma,
                             Vector<unsigned, N>* rgba, int width, int height) {
  const int x = global_x(), y = global_y();
  if (x >= width / N || y >= height) return;
  const auto bright = luma[y * (width / N) + x];
  Vector<unsigned, N> pixels;
  UNROLLED(k, N) {
    const uchar2 pair = chroma[y / 2 * (width / 2) + (x * N + k) / 2];
    const float l = 1.164f * (bright.at[k] - 16), u = pair.x - 128, v = pair.y - 128;
    pixels.at[k] = to_byte(l + 1.596f * v) | to_byte(l - 0.392f * u - 0.813f * v) << 8 |
                   to_byte(l + 2.017f * u) << 16 | 0xff000000u;
  }
  rgba[y * (width / N) + x] = pixels;
}

// The local step of an all-reduce.
template <int N>
__global__ void average_shards(const Vector<float, N>* __restrict__ shards, Vector<float, N>* __restrict__ mean,
                               int count, int n) {
  for (int i = global_x(); i < n / N; i += gridDim.x * blockDim.x) {
    Vector<float, N> total = {};
    for (int shard = 0; shard < count; ++shard) {
      const auto part = shards[shard * (n / N) + i];
      UNROLLED(k, N) total.at[k] += part.at[k];
    }
    UNROLLED(k, N) total.at[k] /= count;
    mean[i] = total;
  }
}

// Each 16 planes become one plane that is four times as wide and high. Threads follow the input or the output.
template <int BY_OUTPUT>
__global__ void pixel_shuffle(const half* in, half* out, int side, int n) {
  const int i = global_x();
  if (i >= n) return;
  if (BY_OUTPUT) {
    const int x = i % (4 * side), y = i / (4 * side) % (4 * side), plane = i / (16 * side * side);
    out[i] = in[((plane * 16 + y % 4 * 4 + x % 4) * side + y / 4) * side + x / 4];
  } else {
    const int x = i % side, y = i / side % side, plane = i / (side * side);
    out[((plane / 16 * side + y) * 4 + plane / 4 % 4) * 4 * side + 4 * x + plane % 4] = in[i];
  }
}

// The magnetic half of a step of Maxwell's equations on a staggered grid.
__global__ void yee_step(const float* __restrict__ e, float* __restrict__ h, int side) {
  const int x = global_x(), y = global_y(), z = global_z();
  if (x >= side - 1 || y >= side - 1 || z >= side - 1) return;
  const int slice = side * side, cells = slice * side, i = z * slice + y * side + x;
  const float *ex = e + i, *ey = ex + cells, *ez = ey + cells;
  h[i] -= 0.5f * (ez[side] - *ez - ey[slice] + *ey);
  h[cells + i] -= 0.5f * (ex[slice] - *ex - ez[1] + *ez);
  h[2 * cells + i] -= 0.5f * (ey[1] - *ey - ex[side] + *ex);
}

// Blocks cover the image exactly, and the input has a border of three pixels.
template <int TILED>
__global__ void bilateral(const float* __restrict__ in, float* __restrict__ out, int width) {
  extern __shared__ float tile[];
  const int pitch = TILED ? blockDim.x + 6 : width + 6;
  const float* corner = in + blockIdx.y * blockDim.y * (width + 6) + blockIdx.x * blockDim.x;
  if (TILED) {
    for (int y = threadIdx.y; y < blockDim.y + 6; y += blockDim.y)
      for (int x = threadIdx.x; x < pitch; x += blockDim.x) tile[y * pitch + x] = corner[y * (width + 6) + x];
    __syncthreads();
  }
  const float* window = (TILED ? tile : corner) + threadIdx.y * pitch + threadIdx.x;
  const float centre = window[3 * pitch + 3];
  float total = 0, weights = 0;
  UNROLLED(y, 7) UNROLLED(x, 7) {
    const float value = window[y * pitch + x], gap = value - centre;
    const float weight = __expf(-0.1f * ((x - 3) * (x - 3) + (y - 3) * (y - 3)) - 2 * gap * gap);
    total += weight * value, weights += weight;
  }
  out[global_y() * width + global_x()] = total / weights;
}

// The vertical pass of a box filter of 16 rows. A thread slides its sum down `rows` rows.
__global__ void sliding_box(const float* __restrict__ in, float* __restrict__ out, int width, int height, int rows) {
  const int x = global_x(), first = global_y() * rows;
  if (x >= width || first >= height) return;
  float total = 0;
  UNROLLED(k, 15) total += in[(first + k) * width + x];
  for (int y = first; y < min(first + rows, height); ++y) {
    total += in[(y + 15) * width + x];
    out[y * width + x] = total / 16;
    total -= in[y * width + x];
  }
}
