__global__ void no_arguments() {}

__global__ void four_tensors(const float*, const float*, const float*, const float*) {}
