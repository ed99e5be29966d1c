#include "_elementwise.cuh"
