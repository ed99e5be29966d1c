// Reductions, atomics and FP64.
#define EACH(k, n) _Pragma("unroll") for (int k = 0; k < (n); ++k)

__device__ int thread_x() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <int LANES>
__device__ float lanes_sum(float value) {
  for (int step = LANES / 2; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

// Only thread 0 gets the sum.
__device__ float block_sum(float value) {
  __shared__ float sums[32];
  value = lanes_sum<32>(value);
  __syncthreads();
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  return threadIdx.x < 32 ? lanes_sum<32>(threadIdx.x < blockDim.x / 32 ? sums[threadIdx.x] : 0) : 0;
}

template <int LANES>
__global__ void row_argmax(const float* x, int* places, int width) {
  const int row = thread_x() / LANES;
  float best = -1e30f;
  int place = 0;
  for (int i = threadIdx.x % LANES; i < width; i += LANES) {
    const float value = x[row * width + i];
    if (value > best) best = value, place = i;
  }
  for (int step = LANES / 2; step; step /= 2) {
    const float other = __shfl_xor_sync(~0u, best, step);
    const int its_place = __shfl_xor_sync(~0u, place, step);
    if (other > best) best = other, place = its_place;
  }
  if (threadIdx.x % LANES == 0) places[row] = place;
}

// The grid is channels by parts of the batch.
__global__ void channel_moments(const float* x, float2* moments, int batch, int area) {
  float sum = 0, squares = 0;
  for (int image = blockIdx.y; image < batch; image += gridDim.y)
    for (int i = threadIdx.x; i < area; i += blockDim.x) {
      const float value = x[(image * gridDim.x + blockIdx.x) * area + i];
      sum += value, squares += value * value;
    }
  sum = block_sum(sum), squares = block_sum(squares);
  if (!threadIdx.x) moments[blockIdx.y * gridDim.x + blockIdx.x] = {sum, squares};
}

template <int LANES>
__global__ void matrix_vector(const float4* matrix, const float4* x, float* y, int quads) {
  const int row = thread_x() / LANES;
  float sum = 0;
  for (int i = threadIdx.x % LANES; i < quads; i += LANES) {
    const float4 a = matrix[row * quads + i], b = x[i];
    sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
  }
  sum = lanes_sum<LANES>(sum);
  if (threadIdx.x % LANES == 0) y[row] = sum;
}

// A warp takes the running sum of a row of 1,024, with N neighbours for each lane at a time.
template <int N>
__global__ void row_prefix(const int* x, int* y) {
  const int lane = threadIdx.x % 32;
  int carry = 0;
  for (int step = 0; step < 32 / N; ++step) {
    const int first = thread_x() / 32 * 1024 + (32 * step + lane) * N;
    int own[N], total = 0;
    EACH(k, N) own[k] = total += x[first + k];
    int upto = total;
    EACH(k, 5) {
      const int lower = __shfl_up_sync(~0u, upto, 1 << k);
      if (lane >= 1 << k) upto += lower;
    }
    EACH(k, N) y[first + k] = carry + upto - total + own[k];
    carry += __shfl_sync(~0u, upto, 31);
  }
}

template <int N>
__global__ void chamfer(const float4* from, const float4* __restrict__ to, float* distances, int n) {
  float4 own[N];
  float least[N];
  EACH(k, N) own[k] = from[N * thread_x() + k], least[k] = 1e30f;
  for (int j = 0; j < n; ++j) {
    const float4 other = to[j];
    EACH(k, N) {
      const float x = own[k].x - other.x, y = own[k].y - other.y, z = own[k].z - other.z;
      least[k] = fminf(least[k], x * x + y * y + z * z);
    }
  }
  EACH(k, N) distances[N * thread_x() + k] = least[k];
}

// Each particle adds its mass to the four corners of its cell.
__global__ void deposit(const int* cells, const float2* offsets, float* mesh, int side, int n) {
  for (int i = thread_x(); i < n; i += gridDim.x * blockDim.x) {
    const float2 at = offsets[i];
    float* corner = mesh + cells[i];
    EACH(k, 4) atomicAdd(corner + k / 2 * side + k % 2, (k % 2 ? at.x : 1 - at.x) * (k / 2 ? at.y : 1 - at.y));
  }
}

// One atomic for each thread, each warp or each block.
template <int LEVEL>
__global__ void squared_error(const float* a, const float* b, float* total, int n) {
  float sum = 0;
  for (int i = thread_x(); i < n; i += gridDim.x * blockDim.x) sum += (a[i] - b[i]) * (a[i] - b[i]);
  sum = LEVEL == 2 ? block_sum(sum) : LEVEL ? lanes_sum<32>(sum) : sum;
  if (LEVEL == 2 ? !threadIdx.x : !LEVEL || threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

template <int PRIVATE>
__global__ void cluster_sums(const int4* points, const int* clusters, int* sums, int count, int n) {
  __shared__ int own[2048];
  for (int i = threadIdx.x; PRIVATE && i < 4 * count; i += blockDim.x) own[i] = 0;
  if (PRIVATE) __syncthreads();
  for (int i = thread_x(); i < n; i += gridDim.x * blockDim.x) {
    const int4 point = points[i];
    int* to = (PRIVATE ? own : sums) + 4 * clusters[i];
    atomicAdd(to, point.x), atomicAdd(to + 1, point.y), atomicAdd(to + 2, point.z), atomicAdd(to + 3, point.w);
  }
  if (PRIVATE) __syncthreads();
  for (int i = threadIdx.x; PRIVATE && i < 4 * count; i += blockDim.x) atomicAdd(sums + i, own[i]);
}

template <int LANES>
__global__ void embedding_gradient(const float* gradients, const int* tokens, float* table, int width) {
  const int row = thread_x() / LANES;
  for (int i = threadIdx.x % LANES; i < width; i += LANES)
    atomicAdd(table + tokens[row] * width + i, gradients[row * width + i]);
}

// Each atom has 32 neighbours, listed by atom or by rank.
template <int BY_RANK>
__global__ void lennard_jones(const double* places, const int* offsets, double* forces, int n) {
  const int i = thread_x();
  if (i >= n) return;
  double own[3], force[3] = {};
  EACH(k, 3) own[k] = places[3 * i + k];
  for (int rank = 0; rank < 32; ++rank) {
    const int j = i + 1 + offsets[BY_RANK ? rank * n + i : 32 * i + rank];
    double apart[3], square = 0.5;
    EACH(k, 3) apart[k] = own[k] - places[3 * j + k], square += apart[k] * apart[k];
    const double inverse = 1 / square, sixth = inverse * inverse * inverse;
    EACH(k, 3) force[k] += apart[k] * sixth * (48 * sixth - 24) * inverse;
  }
  EACH(k, 3) forces[3 * i + k] = force[k];
}

template <int N>
__global__ void lorenz(double* states, int steps) {
  double x[N], y[N], z[N];
  double* own = states + 3 * N * thread_x();
  EACH(k, N) x[k] = own[3 * k], y[k] = own[3 * k + 1], z[k] = own[3 * k + 2];
  for (int step = 0; step < steps; ++step) EACH(k, N) {
    const double a = x[k] + 0.01 * (y[k] - x[k]), b = y[k] + 0.001 * (x[k] * (28 - z[k]) - y[k]);
    const double c = z[k] + 0.001 * (x[k] * y[k] - 2.67 * z[k]);
    x[k] += 0.02 * (b - a), y[k] += 0.002 * (a * (28 - c) - b), z[k] += 0.002 * (a * b - 2.67 * c);
  }
  EACH(k, N) own[3 * k] = x[k], own[3 * k + 1] = y[k], own[3 * k + 2] = z[k];
}

// A thread solves one system, whose elements lie `step` apart.
__global__ void tridiagonal(const double* diagonal, double* x, double* scratch, int length, int apart, int step) {
  int at = thread_x() * apart;
  double upper = 0, value = 0;
  for (int i = 0; i < length; ++i, at += step) {
    const double pivot = 1 / (3 + diagonal[at] - upper);
    scratch[at] = upper = pivot, x[at] = value = (x[at] - value) * pivot;
  }
  at -= step;
  for (int i = 1; i < length; ++i) at -= step, x[at] = value = x[at] - scratch[at] * value;
}
