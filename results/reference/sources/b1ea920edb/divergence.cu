// As in probes/divergence.py.
constexpr float kScale = 1 + 0x1p-10f, kShift = -0.75f;

template <int DEPTH, class Step>
__device__ float repeat(float v, Step step) {
#pragma unroll
  for (int k = 0; k < DEPTH; ++k) v = step(v);
  return v;
}

__device__ float scaled(float v) { return v * kScale; }
__device__ float shifted(float v) { return v + kShift; }

template <int DEPTH>
__device__ float branch(float v) {
  if (v > 0) return repeat<DEPTH>(v, scaled);
  return repeat<DEPTH>(v, shifted);
}

template <int DEPTH>
__device__ float select_result(float v) {
  const float positive = repeat<DEPTH>(v, scaled), negative = repeat<DEPTH>(v, shifted);
  return v > 0 ? positive : negative;
}

template <int DEPTH>
__device__ float select_operands(float v) {
  const float scale = v > 0 ? kScale : 1, shift = v > 0 ? 0 : kShift;
  return repeat<DEPTH>(v, [=](float value) { return fmaf(value, scale, shift); });
}

template <float (*FORM)(float)>
__global__ void by_sign(const float* x, float* y, size_t n) {
  const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) y[i] = FORM(x[i]);
}
