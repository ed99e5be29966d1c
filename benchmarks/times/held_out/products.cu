// Matrix products and attention.
#include <cuda_pipeline.h>

#include "common.cuh"

// Four 8 x 8 matrices of 16-bit words. Each lane points to one row.
template <bool TRANSPOSED = false>
__device__ void load_matrices(unsigned (&to)[4], const void* row) {
  const unsigned address = __cvta_generic_to_shared(row);
  if (TRANSPOSED)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
  else
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(address) : "memory");
}

__device__ void multiply(int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Four warps, each with a square of 16 * T rows. Both operands have `k` bytes in a row.
template <int T, int STAGES, int PAD>
__global__ void __launch_bounds__(128) gemm_int8(const uint4* a, const uint4* b, int2* c, int n, int k) {
  __shared__ uint4 tiles[STAGES][2][32 * T][4 + PAD];
  const int lane = threadIdx.x % 32, top = threadIdx.x / 64 * 16 * T, left = threadIdx.x / 32 % 2 * 16 * T;
  const auto fetch = [&](int step) {
    if (step < k / 64) UNROLLED(i, T) {
      const int row = 32 * i + threadIdx.x / 4, part = threadIdx.x % 4, at = row * (k / 16) + 4 * step + part;
      __pipeline_memcpy_async(&tiles[step % STAGES][0][row][part], a + blockIdx.y * 2 * T * k + at, 16);
      __pipeline_memcpy_async(&tiles[step % STAGES][1][row][part], b + blockIdx.x * 2 * T * k + at, 16);
    }
    __pipeline_commit();
  };
  int total[T][2 * T][4] = {};
  UNROLLED(step, STAGES - 1) fetch(step);
  for (int step = 0; step < k / 64; ++step) {
    __pipeline_wait_prior(STAGES - 2);
    __syncthreads();
    fetch(step + STAGES - 1);
    UNROLLED(part, 2) {
      unsigned rows[T][4], columns[T][4];
      UNROLLED(i, T) {
        load_matrices(rows[i], &tiles[step % STAGES][0][top + 16 * i + lane % 16][2 * part + lane / 16]);
        load_matrices(columns[i], &tiles[step % STAGES][1][left + 16 * i + lane % 16][2 * part + lane / 16]);
      }
      UNROLLED(i, T) UNROLLED(j, 2 * T)
        multiply(total[i][j], rows[i], columns[j / 2][j % 2], columns[j / 2][j % 2 + 2]);
    }
  }
  UNROLLED(i, T) UNROLLED(j, 2 * T) UNROLLED(h, 2) {
    const int row = blockIdx.y * 32 * T + top + 16 * i + 8 * h + lane / 4;
    c[(row * n + blockIdx.x * 32 * T + left + 8 * j) / 2 + lane % 4] = {total[i][j][2 * h], total[i][j][2 * h + 1]};
  }
}

// A complex product whose operands both have the inner axis first. A thread has T x T results.
template <int T, int DEPTH>
__global__ void __launch_bounds__(256) gemm_complex(const float2* a, const float2* b, float2* c, int m, int n, int k) {
  __shared__ float2 left[DEPTH][16 * T], right[DEPTH][16 * T];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16, top = blockIdx.y * 16 * T, side = blockIdx.x * 16 * T;
  float2 total[T][T] = {};
  for (int first = 0; first < k; first += DEPTH) {
    UNROLLED(i, DEPTH * T / 16) {
      const int row = (256 * i + threadIdx.x) / (16 * T), column = threadIdx.x % (16 * T);
      left[row][column] = a[(first + row) * m + top + column];
      right[row][column] = b[(first + row) * n + side + column];
    }
    __syncthreads();
#pragma unroll 4
    for (int step = 0; step < DEPTH; ++step) UNROLLED(i, T) UNROLLED(j, T) {
      const float2 p = left[step][16 * i + y], q = right[step][16 * j + x];
      total[i][j].x = fmaf(p.x, q.x, fmaf(-p.y, q.y, total[i][j].x));
      total[i][j].y = fmaf(p.x, q.y, fmaf(p.y, q.x, total[i][j].y));
    }
    __syncthreads();
  }
  UNROLLED(i, T) UNROLLED(j, T) c[(top + 16 * i + y) * n + side + 16 * j + x] = total[i][j];
}

// Attention over heads of 64 halves, with a sigmoid in the softmax's place. A warp has 16 queries.
template <int KEYS, int PAD>
__global__ void sigmoid_attention(const unsigned* q, const uint4* k, const uint4* v, half2* out, int n) {
  __shared__ uint4 keys[KEYS][8 + PAD], values[KEYS][8 + PAD];
  const int lane = threadIdx.x % 32, own = (blockIdx.y * n + global_x() / 32 * 16 + lane / 4) * 32 + lane % 4;
  const auto weight = [](float score) { return __fdividef(1, 1 + __expf(6 - 0.125f * score)); };
  unsigned query[4][4], loaded[4];
  UNROLLED(i, 4) UNROLLED(j, 4) query[i][j] = q[own + j % 2 * 256 + 8 * i + j / 2 * 4];
  float total[8][4] = {};
  for (int first = blockIdx.y * n; first < (blockIdx.y + 1) * n; first += KEYS) {
    for (int i = threadIdx.x; i < KEYS * 8; i += blockDim.x)
      keys[i / 8][i % 8] = k[first * 8 + i], values[i / 8][i % 8] = v[first * 8 + i];
    __syncthreads();
    UNROLLED(group, KEYS / 16) {
      float scores[2][4] = {};
      UNROLLED(i, 4) {
        load_matrices(loaded, &keys[16 * group + lane % 16][2 * i + lane / 16]);
        UNROLLED(j, 2) multiply(scores[j], query[i], loaded[j], loaded[j + 2]);
      }
      unsigned weights[4];
      UNROLLED(j, 4) {
        const half2 pair = __floats2half2_rn(weight(scores[j / 2][j % 2 * 2]), weight(scores[j / 2][j % 2 * 2 + 1]));
        weights[j] = reinterpret_cast<const unsigned&>(pair);
      }
      UNROLLED(i, 4) {
        load_matrices<true>(loaded, &values[16 * group + lane % 16][2 * i + lane / 16]);
        UNROLLED(j, 2) multiply(total[2 * i + j], weights, loaded[2 * j], loaded[2 * j + 1]);
      }
    }
    __syncthreads();
  }
  UNROLLED(i, 8) UNROLLED(h, 2) out[own + 256 * h + 4 * i] = __floats2half2_rn(total[i][2 * h], total[i][2 * h + 1]);
}

// Each node attends to its sampled neighbours. LANES lanes share a node's 64 features.
template <int LANES, int N>
__global__ void graph_attention(const Vector<float, N>* q, const Vector<float, N>* k, const Vector<float, N>* v,
                                const int* neighbours, Vector<float, N>* out, int degree) {
  constexpr int ROW = 64 / N, OWN = ROW / LANES;
  const int node = global_x() / LANES, lane = global_x() % LANES;
  Vector<float, N> query[OWN], total[OWN] = {};
  UNROLLED(i, OWN) query[i] = q[node * ROW + i * LANES + lane];
  float top = -INFINITY, sum = 0;
  for (int edge = 0; edge < degree; ++edge) {
    const int other = neighbours[node * degree + edge] * ROW + lane;
    float score = 0;
    UNROLLED(i, OWN) {
      const auto key = k[other + i * LANES];
      UNROLLED(j, N) score += query[i].at[j] * key.at[j];
    }
    score = 0.125f * lanes_sum<LANES>(score);
    const float higher = fmaxf(top, score), decay = __expf(top - higher), weight = __expf(score - higher);
    top = higher, sum = sum * decay + weight;
    UNROLLED(i, OWN) {
      const auto value = v[other + i * LANES];
      UNROLLED(j, N) total[i].at[j] = total[i].at[j] * decay + weight * value.at[j];
    }
  }
  UNROLLED(i, OWN) {
    UNROLLED(j, N) total[i].at[j] /= sum;
    out[node * ROW + i * LANES + lane] = total[i];
  }
}
