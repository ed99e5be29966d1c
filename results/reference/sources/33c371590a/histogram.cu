#include <cstdint>
#include <cub/device/device_histogram.cuh>

template <class Count>
cudaError_t cub_histogram(const uint8_t* x, long long n, Count* counts, cudaStream_t stream) {
  constexpr int kBins = 256;
  void* scratch = nullptr;
  size_t bytes = 0;
  const auto call = [&] {
    return cub::DeviceHistogram::HistogramEven(scratch, bytes, x, counts, kBins + 1, 0, kBins, n, stream);
  };
  if (cudaError_t status = call()) return status;
  if (cudaError_t status = cudaMallocAsync(&scratch, bytes, stream)) return status;
  const cudaError_t status = call();
  const cudaError_t freed = cudaFreeAsync(scratch, stream);
  return status ? status : freed;
}
