#include "_chains.cuh"

struct Expression {
  static __device__ float apply(float x, float, float, int step, int depth) {
    return x * step_scale(step, depth) + step_shift(step);
  }
};

struct Controlled {
  static __device__ float apply(float x, float scale, float shift, int, int) { return x * scale + shift; }
};

struct Asm {
  static __device__ float apply(float x, float scale, float shift, int, int) {
    asm volatile("fma.rn.f32 %0, %0, %1, %2;" : "+f"(x) : "f"(scale), "f"(shift));
    return x;
  }
};
