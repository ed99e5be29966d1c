// Kernels whose traffic and limiter are plain to see.
#define THREAD (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL extern "C" __global__ void

KERNEL copy(const float4 *x, float4 *y) { y[THREAD] = x[THREAD]; }

KERNEL strided(const float *x, float *y, int stride) {
    float value = x[(size_t)THREAD * stride];  // the load
    y[THREAD] = value;
}

KERNEL stencil(const float *x, float *y, int width) {
    int at = THREAD + width;
    y[at] = x[at - width] + x[at - 1] + x[at + 1] + x[at + width];
}

KERNEL product(const float *a, const float *b, float *c, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + THREAD];
    c[row * n + THREAD] = sum;
}

KERNEL read_twice(const float4 *x, float *y, int length) {
    float sum = 0;
#pragma unroll 1
    for (int pass = 0; pass < 2; ++pass)
        for (int i = threadIdx.x; i < length; i += blockDim.x) sum += __ldcg(x + blockIdx.x * length + i).x;
    y[THREAD] = sum;
}

KERNEL passes(float4 *x, int n, int count) {
    for (int pass = 0; pass < count; ++pass)
        for (int i = THREAD; i < n; i += gridDim.x * blockDim.x) x[i] = make_float4(x[i].y, x[i].x, x[i].w, x[i].z);
}

KERNEL broadcast(const float4 *x, float4 *y) { y[blockIdx.y * gridDim.x * blockDim.x + THREAD] = x[THREAD]; }

KERNEL chosen_rows(const float4 *x, const int *wanted, float4 *y) {
    if (wanted[blockIdx.x]) y[THREAD] = x[THREAD];
}

KERNEL gather(const float *x, const int *index, float *y) { y[THREAD] = x[index[THREAD]]; }

template <typename T> __device__ void chains(T *y, int trips, int count) {
    T values[8];
    for (int i = 0; i < 8; ++i) values[i] = y[i];
#pragma unroll 8
    for (int trip = 0; trip < trips; ++trip)
        for (int i = 0; i < count; ++i) values[i] = values[i] * values[i] + 1;
    for (int i = 1; i < count; ++i) values[0] += values[i];
    y[THREAD + 8] = values[0];
}
KERNEL in_float(float *y, int trips) { chains(y, trips, 8); }
KERNEL in_double(double *y, int trips) { chains(y, trips, 8); }
KERNEL one_chain(float *y, int trips) { chains(y, trips, 1); }
KERNEL guarded(float *y, int trips, int blocks) { if (blockIdx.x < blocks) chains(y, trips, 1); }
KERNEL uneven(float *y, const int *trips) { chains(y, trips[blockIdx.x], 1); }

KERNEL shared_reads(float *y, int stride, int trips) {
    __shared__ float tile[1024];
    tile[threadIdx.x] = 1;
    __syncthreads();
    float sum = 0;
#pragma unroll 8
    for (int trip = 0; trip < trips; ++trip) sum += ((volatile float *)tile)[threadIdx.x % 32 * stride];
    y[THREAD] = sum;
}

KERNEL count(int *bins, int spread) { atomicAdd(bins + THREAD % spread, threadIdx.x); }

KERNEL sum(float *total) { atomicAdd(total, threadIdx.x); }

KERNEL column_sums(float *sums, int by_x) {
    atomicAdd(sums + (by_x ? blockIdx.x : blockIdx.y) * 4096 + threadIdx.x, 1);
}

KERNEL same_quads(const float4 *x, float *y, int trips, int apart) {
    float sum = 0;
#pragma unroll 8
    for (int trip = 0; trip < trips; ++trip) {
        float4 quad = __ldca(x + trip * apart);
        sum += quad.x * quad.y + quad.z * quad.w;
    }
    y[THREAD] = sum;
}

KERNEL spaced_stores(float *y, int apart) { y[THREAD * apart] = 1; }

KERNEL four_stores(float *y) {
    for (int k = 0; k < 4; ++k) y[4 * THREAD + k] = k;
}

KERNEL ring_on_the_stack(int *y, int trips) {
    int ring[16], sum = 0;
    for (int k = 0; k < 16; ++k) ring[k] = k * threadIdx.x;
#pragma unroll 1
    for (int trip = 0; trip < trips; ++trip) sum += ring[trip % 16];
    y[THREAD] = sum;
}

__constant__ float table[64];
KERNEL look_up(float *y, int mask, int trips) {
    float sum = 0;
#pragma unroll 8
    for (int trip = 0; trip < trips; ++trip) sum += table[(threadIdx.x & mask) + trip % 32];
    y[THREAD] = sum;
}

KERNEL flags(volatile int *y, int fenced) {
    for (int trip = 0; trip < 64; ++trip) {
        y[THREAD] = trip;
        if (fenced) __threadfence();
    }
}

KERNEL stuck(volatile int *flag) { while (!*flag) {} }
