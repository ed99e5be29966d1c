#include "_chains.cuh"

struct Expression {
  static __device__ float apply(float x, float, float, int step, int) { return x + step_shift(step); }
};

struct Controlled {
  static __device__ float apply(float x, float, float shift, int, int) { return x + shift; }
};

struct Asm {
  static __device__ float apply(float x, float, float shift, int, int) {
    asm volatile("add.rn.f32 %0, %0, %1;" : "+f"(x) : "f"(shift));
    return x;
  }
};
