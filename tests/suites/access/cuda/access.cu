#define KERNEL(name) extern "C" __global__ void name(const float* x, float* y)
#define I (blockIdx.x * 256 + threadIdx.x)

KERNEL(dense) { y[I] = x[I]; }
KERNEL(every_second) { y[I] = x[2 * I]; }
KERNEL(every_fourth) { y[I] = x[4 * I]; }
KERNEL(every_16th) { y[I] = x[16 * I]; }
KERNEL(broadcast) { y[I] = x[blockIdx.x]; }
KERNEL(reversed) { y[I] = x[blockIdx.x * 256 + 255 - threadIdx.x]; }
KERNEL(pairs) { y[I] = x[I ^ 1]; }
KERNEL(transposing) { y[threadIdx.x * 256 + blockIdx.x] = x[I]; }
KERNEL(vectors) {
  const float4 v = reinterpret_cast<const float4*>(x)[I];
  y[I] = v.x * v.y * v.z * v.w;
}

// Each warp fills a tile, and then reads it 32 times at `index(lane, k)`.
template <class T, class Index>
__device__ void through_shared(const float* x, float* y, Index index) {
  __shared__ T tile[33 * 32];
  const unsigned lane = threadIdx.x % 32;
  T value = x[I];
  for (unsigned k = threadIdx.x; k < 33 * 32; k += 256) tile[k] = value;
  __syncthreads();
#pragma unroll
  for (unsigned k = 0; k < 32; ++k) value *= static_cast<volatile T*>(tile)[index(lane, k)];
  y[I] = value;
}
#define SHARED(name, type, index) \
  KERNEL(name) { through_shared<type>(x, y, [](unsigned lane, unsigned k) { return index; }); }

SHARED(row, float, 32 * k + lane)
SHARED(every_second_word, float, 2 * lane + k)
SHARED(column, float, 32 * lane + k)
SHARED(padded_column, float, 33 * lane + k)
SHARED(swizzled_column, float, 32 * lane + (k ^ lane))
SHARED(one_word, float, k)
SHARED(doubles, double, 32 * k + lane)
SHARED(third_words, float, 3 * lane + k)
