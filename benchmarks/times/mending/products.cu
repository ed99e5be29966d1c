// Matrix products and attention. Every right-hand matrix is stored transposed.
#include <cuda_fp16.h>
#include <mma.h>

#define EACH(k, n) _Pragma("unroll") for (int k = 0; k < (n); ++k)
using namespace nvcuda;

// 256 threads with M x N sums each. Asking for more resident blocks than their registers allow makes them spill.
template <int M, int N, int RESIDENT>
__global__ void __launch_bounds__(256, RESIDENT) sgemm_nt(const float* a, const float* b, float* c, int n, int k) {
  __shared__ __align__(16) float left[16][16 * M + 4], right[16][16 * N + 4];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  a += blockIdx.y * 16 * M * k, b += blockIdx.x * 16 * N * k;
  float sums[M][N] = {};
  for (int first = 0; first < k; first += 16) {
    EACH(i, M) left[x][16 * i + y] = a[(16 * i + y) * k + first + x];
    EACH(j, N) right[x][16 * j + y] = b[(16 * j + y) * k + first + x];
    __syncthreads();
#pragma unroll 4
    for (int inner = 0; inner < 16; ++inner)
      EACH(i, M) EACH(j, N) sums[i][j] += left[inner][M * y + i] * right[inner][16 * j + x];
    __syncthreads();
  }
  EACH(i, M) EACH(j, N) c[((blockIdx.y * 16 + y) * M + i) * n + (blockIdx.x * N + j) * 16 + x] = sums[i][j];
}

// `k` counts words of four bytes.
template <int SIDE, int PAD>
__global__ void gemm_dp4a(const int* a, const int* b, int* c, int n, int k) {
  __shared__ int left[16 * SIDE][16 + PAD], right[16 * SIDE][16 + PAD];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16, row = blockIdx.y * 16 * SIDE, column = blockIdx.x * 16 * SIDE;
  int sums[SIDE][SIDE] = {};
  for (int first = 0; first < k; first += 16) {
    EACH(i, SIDE) {
      left[16 * i + y][x] = a[(row + 16 * i + y) * k + first + x];
      right[16 * i + y][x] = b[(column + 16 * i + y) * k + first + x];
    }
    __syncthreads();
    EACH(inner, 16) EACH(i, SIDE) EACH(j, SIDE) {
      sums[i][j] = __dp4a(left[16 * i + y][inner], right[16 * j + x][inner], sums[i][j]);
    }
    __syncthreads();
  }
  EACH(i, SIDE) EACH(j, SIDE) c[(row + 16 * i + y) * n + column + 16 * j + x] = sums[i][j];
}

// Four warps, each with F x F fragments that it loads straight from global memory.
template <class Element, class T, int SIDE, int DEPTH, int F>
__device__ void by_fragments(const T* a, const T* b, T* c, int n, int k) {
  const int warp = threadIdx.x / 32;
  const int row = (2 * blockIdx.y + warp / 2) * F * SIDE, column = (2 * blockIdx.x + warp % 2) * F * SIDE;
  wmma::fragment<wmma::accumulator, SIDE, SIDE, DEPTH, T> sums[F][F];
  EACH(i, F) EACH(j, F) wmma::fill_fragment(sums[i][j], 0);
  for (int first = 0; first < k; first += DEPTH) {
    wmma::fragment<wmma::matrix_a, SIDE, SIDE, DEPTH, Element, wmma::row_major> left[F];
    wmma::fragment<wmma::matrix_b, SIDE, SIDE, DEPTH, Element, wmma::col_major> right[F];
    EACH(i, F) wmma::load_matrix_sync(left[i], a + (row + i * SIDE) * k + first, k);
    EACH(j, F) wmma::load_matrix_sync(right[j], b + (column + j * SIDE) * k + first, k);
    EACH(i, F) EACH(j, F) wmma::mma_sync(sums[i][j], left[i], right[j], sums[i][j]);
  }
  EACH(i, F) EACH(j, F) {
    wmma::store_matrix_sync(c + (row + i * SIDE) * n + column + j * SIDE, sums[i][j], n, wmma::mem_row_major);
  }
}

template <int F>
__global__ void gemm_tf32(const float* a, const float* b, float* c, int n, int k) {
  by_fragments<wmma::precision::tf32, float, 16, 8, F>(a, b, c, n, k);
}

template <int F>
__global__ void gemm_fp64(const double* a, const double* b, double* c, int n, int k) {
  by_fragments<double, double, 8, 4, F>(a, b, c, n, k);
}

// Four warps with F x F fragments each, from tiles of depth 64. The next tile waits in registers.
template <int F, int PAD>
__global__ void __launch_bounds__(128) gemm_prefetch(const half* a, const half* b, float* c, int n, int k) {
  __shared__ __align__(32) half tiles[2][32 * F][64 + PAD];
  const int warp = threadIdx.x / 32, x = threadIdx.x % 8 * 8, y = threadIdx.x / 8;
  const half* from[2] = {a + (blockIdx.y * 32 * F + y) * k + x, b + (blockIdx.x * 32 * F + y) * k + x};
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[F][F];
  EACH(i, F) EACH(j, F) wmma::fill_fragment(sums[i][j], 0);
  uint4 next[2][2 * F];
  EACH(side, 2) EACH(i, 2 * F) next[side][i] = *(const uint4*)(from[side] + 16 * i * k);
  for (int first = 64; first <= k; first += 64) {
    EACH(side, 2) EACH(i, 2 * F) *(uint4*)&tiles[side][16 * i + y][x] = next[side][i];
    __syncthreads();
    if (first < k) EACH(side, 2) EACH(i, 2 * F) next[side][i] = *(const uint4*)(from[side] + 16 * i * k + first);
    EACH(inner, 4) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left[F];
      wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right[F];
      EACH(i, F) wmma::load_matrix_sync(left[i], &tiles[0][(warp / 2 * F + i) * 16][16 * inner], 64 + PAD);
      EACH(j, F) wmma::load_matrix_sync(right[j], &tiles[1][(warp % 2 * F + j) * 16][16 * inner], 64 + PAD);
      EACH(i, F) EACH(j, F) wmma::mma_sync(sums[i][j], left[i], right[j], sums[i][j]);
    }
    __syncthreads();
  }
  c += (2 * blockIdx.y + warp / 2) * F * 16 * n + (2 * blockIdx.x + warp % 2) * F * 16;
  EACH(i, F) EACH(j, F) wmma::store_matrix_sync(c + 16 * (i * n + j), sums[i][j], n, wmma::mem_row_major);
}

// Many products of 8x8 matrices, with so many elements of a result for each thread.
template <int N>
__global__ void tiny_products(const float* __restrict__ a, const float* __restrict__ b, float* c) {
  const int first = (blockIdx.x * blockDim.x + threadIdx.x) * N, matrix = first / 64 * 64;
  EACH(own, N) {
    const int element = (N == 64 ? 0 : first % 64) + own;
    float sum = 0;
    EACH(k, 8) sum += a[matrix + element / 8 * 8 + k] * b[matrix + element % 8 * 8 + k];
    c[first + own] = sum;
  }
}

// One query of 128 halves for each block. Its warps take the keys in turn, and leave their parts unmerged.
template <int KEYS>
__global__ void decode_attention(const half2* queries, const uint2* keys, const uint2* values, float4* parts, int n) {
  const int lane = threadIdx.x % 32;
  const half2 q[2] = {queries[64 * blockIdx.x + 2 * lane], queries[64 * blockIdx.x + 2 * lane + 1]};
  float top = -1e30f, total = 0, sums[4] = {};
  for (int first = threadIdx.x / 32 * KEYS; first < n; first += blockDim.x / 32 * KEYS) {
    uint2 key[KEYS], value[KEYS];
    EACH(j, KEYS) {
      const int at = (blockIdx.x * n + first + j) * 32 + lane;
      key[j] = keys[at], value[j] = values[at];
    }
    EACH(j, KEYS) {
      const float2 pair = __half22float2(__hfma2(q[0], (half2&)key[j].x, __hmul2(q[1], (half2&)key[j].y)));
      float score = pair.x + pair.y;
      EACH(step, 5) score += __shfl_xor_sync(~0u, score, 1 << step);
      const float higher = fmaxf(top, score), fade = __expf(top - higher), weight = __expf(score - higher);
      EACH(d, 4) sums[d] = sums[d] * fade + weight * __half2float(((half*)&value[j])[d]);
      total = total * fade + weight, top = higher;
    }
  }
  const float scale = 1 / total;
  parts[blockIdx.x * blockDim.x + threadIdx.x] = {sums[0] * scale, sums[1] * scale, sums[2] * scale, sums[3] * scale};
}

// A thread holds a query of 32 floats. The keys come from global memory, or through tiles of 32.
template <int TILED>
__global__ void attention_by_threads(const float* q, const float* __restrict__ k, const float* __restrict__ v,
                                     float* y, int n) {
  __shared__ __align__(16) float tiles[2][32 * 32];
  const int own = (blockIdx.y * n + blockIdx.x * blockDim.x + threadIdx.x) * 32;
  float query[32], sums[32] = {}, total = 0;
  EACH(d, 32) query[d] = q[own + d];
  for (int first = blockIdx.y * n * 32; first < (blockIdx.y + 1) * n * 32; first += 32 * 32) {
    if (TILED) {
      __syncthreads();
      for (int i = threadIdx.x; i < 32 * 32; i += blockDim.x) tiles[0][i] = k[first + i], tiles[1][i] = v[first + i];
      __syncthreads();
    }
#pragma unroll 1
    for (int j = 0; j < 32 * 32; j += 32) {
      float score = 0;
      EACH(d, 32) score += query[d] * (TILED ? tiles[0][j + d] : k[first + j + d]);
      const float weight = __expf(0.1f * score);
      EACH(d, 32) sums[d] += weight * (TILED ? tiles[1][j + d] : v[first + j + d]);
      total += weight;
    }
  }
  total = 1 / total;
  EACH(d, 32) y[own + d] = sums[d] * total;
}
