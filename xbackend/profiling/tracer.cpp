// A CUPTI client that writes down what a process loads and launches. trace.py reads its lines.
//
// It is native because its callbacks run on any thread with the driver's locks held, where waiting for
// Python's lock could deadlock, and because the driver can inject it into an unmodified program.

#include <cupti.h>

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace {

constexpr size_t kBufferBytes = 1 << 18;
constexpr std::chrono::milliseconds kFlushPeriod{50};
constexpr CUpti_ActivityKind kActivities[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMSET,
                                              CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2};
constexpr CUpti_CallbackId kResources[] = {CUPTI_CBID_RESOURCE_MODULE_LOADED,
                                           CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
                                           CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED};
#define CALL(name) CUPTI_DRIVER_TRACE_CBID_##name
constexpr CUpti_CallbackId kLoads[] = {CALL(cuModuleLoad), CALL(cuModuleLoadData), CALL(cuModuleLoadDataEx),
                                       CALL(cuModuleLoadFatBinary), CALL(cuModuleGetFunction)};
constexpr CUpti_CallbackId kLaunches[] = {CALL(cuLaunchKernel),            CALL(cuLaunchKernel_ptsz),
                                          CALL(cuLaunchCooperativeKernel), CALL(cuLaunchCooperativeKernel_ptsz),
                                          CALL(cuLaunchKernelEx),          CALL(cuLaunchKernelEx_ptsz)};
// The calls by which a program learns that its kernels have ended.
constexpr CUpti_CallbackId kWaits[] = {
    CALL(cuCtxSynchronize),   CALL(cuStreamSynchronize), CALL(cuStreamSynchronize_ptsz),
    CALL(cuEventSynchronize), CALL(cuMemcpyDtoH_v2),     CALL(cuMemcpyDtoH_v2_ptds),
#if CUDA_VERSION >= 13000
    CALL(cuCtxSynchronize_v2),
#endif
};

// These hold the host for as long as they take, if one side is pageable memory.
constexpr CUpti_CallbackId kCopies[] = {CALL(cuMemcpyHtoD_v2),      CALL(cuMemcpyHtoD_v2_ptds),
                                        CALL(cuMemcpyHtoDAsync_v2), CALL(cuMemcpyHtoDAsync_v2_ptsz),
                                        CALL(cuMemcpyDtoHAsync_v2), CALL(cuMemcpyDtoHAsync_v2_ptsz),
                                        CALL(cuMemcpyAsync),        CALL(cuMemcpyAsync_ptsz)};
constexpr std::chrono::microseconds kLongCopy{20};
// Only their correlation ids are wanted. The first is the call that makes a mark.
constexpr CUpti_CallbackId kCounted[] = {CALL(cuDeviceGetCount),     CALL(cuGraphLaunch),
                                         CALL(cuGraphLaunch_ptsz),   CALL(cuMemsetD8Async),
                                         CALL(cuMemsetD8Async_ptsz), CALL(cuMemcpyDtoDAsync_v2),
                                         CALL(cuMemcpyDtoDAsync_v2_ptsz)};

// Stands for a parameter that is no small integer. No pointer is below 2^32.
constexpr long long kNotSmall = 1LL << 32;

struct Function {
  int number;
  std::vector<size_t> parameter_bytes;
};

// When the host entered and left a call that gives the GPU work, on the clock of the records.
struct HostCall {
  uint32_t correlation;
  uint64_t start, end;
};

struct Tracer {
  std::recursive_mutex mutex;
  CUpti_SubscriberHandle subscriber = nullptr;
  std::string folder;
  int events = -1, modules = 0, functions = 0;
  pid_t process = 0;
  // Held while the flushing thread is inside CUPTI, which it must not be once the process is ending.
  std::mutex flushing;
  bool is_ending = false;
  std::unordered_map<std::string, int> names;
  // By the driver's handles.
  std::unordered_map<const void*, int> module_of;
  std::unordered_map<const void*, Function> function_of;
  // While a program's steps are followed, records say more, and waits are timed.
  std::atomic<bool> follows_steps{false};
  // While steps are timed, launches are not written down and nothing is flushed.
  std::atomic<bool> is_light{false};
  // CUPTI numbers the calls of all threads in one rising sequence.
  std::atomic<uint32_t> last_correlation{0};
  // Those of timed steps that are yet to be written. A launch must not wait for `mutex` to add one.
  std::mutex noting;
  std::vector<HostCall> host_calls;
};
// Never destroyed: CUPTI may deliver records while the process ends.
Tracer& tracer = *new Tracer;

// What the driver call in progress on this thread has done.
thread_local int loaded_module = -1;
thread_local bool made_graph_node = false;
thread_local std::chrono::steady_clock::time_point wait_began;
thread_local uint64_t call_began = 0;

template <size_t kSize>
bool is_among(const CUpti_CallbackId (&ids)[kSize], CUpti_CallbackId id) {
  for (const auto each : ids)
    if (each == id) return true;
  return false;
}

template <class... Fields>
std::string line(const char* kind, const Fields&... fields) {
  std::ostringstream text;
  text << kind;
  ((text << '\t' << fields), ...);
  return text.str() + '\n';
}

// Unbuffered, so that a crash or _exit loses nothing that was seen.
bool write_all(int file, const char* data, size_t size) {
  for (ssize_t written; size; data += written, size -= written)
    if ((written = write(file, data, size)) <= 0) return false;
  return true;
}

void emit(const std::string& text) { write_all(tracer.events, text.data(), text.size()); }

// Names run to kilobytes, so each is written once.
int number_of(const char* name) {
  const auto [entry, is_new] = tracer.names.try_emplace(name ? name : "", tracer.names.size());
  if (is_new) {
    std::string text = entry->first;
    for (char& c : text) c = c == '\t' || c == '\n' ? ' ' : c;
    emit(line("name", entry->second, text));
  }
  return entry->second;
}

// The file name of the first library on the stack that is not CUDA's own.
std::string calling_library() {
  void* frames[64];
  Dl_info frame;
  const int depth = backtrace(frames, 64);
  bool reached_cuda = false;
  for (int index = 0; index < depth; ++index) {
    if (!dladdr(frames[index], &frame) || !frame.dli_fname) continue;
    const std::string path = frame.dli_fname, name = path.substr(path.rfind('/') + 1);
    if (!name.rfind("libcuda.so", 0) || !name.rfind("libcudart.so", 0) || !name.rfind("libcupti.so", 0))
      reached_cuda = true;
    else if (reached_cuda)
      return name;
  }
  return "";
}

void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) {
    made_graph_node = true;
    return;
  }
  const std::string library = id == CUPTI_CBID_RESOURCE_MODULE_LOADED ? calling_library() : "";
  const std::lock_guard lock(tracer.mutex);
  if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    tracer.function_of.clear();  // the driver reuses handles
    return;
  }
  const auto& module = *static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  loaded_module = tracer.modules++;
  const std::string path = tracer.folder + "/" + std::to_string(loaded_module) + ".cubin";
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (file >= 0 && write_all(file, module.pCubin, module.cubinSize))
    emit(line("module", loaded_module, number_of(library.c_str())));
  if (file >= 0) close(file);
}

std::vector<size_t> parameter_bytes(const void* function) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  std::vector<size_t> sizes;
  // A launch takes either kind of handle.
  for (const char* name : {"cuKernelGetParamInfo", "cuFuncGetParamInfo"}) {
    const auto ask = reinterpret_cast<CUresult (*)(const void*, size_t, size_t*, size_t*)>(dlsym(driver, name));
    if (!driver || !ask || !sizes.empty()) continue;
    for (size_t offset, size; ask(function, sizes.size(), &offset, &size) == CUDA_SUCCESS;) sizes.push_back(size);
  }
  return sizes;
}

// Sizes and strides, which decide the addresses that the kernel's lanes use.
std::string small_integers(const std::vector<size_t>& sizes, void** parameters) {
  std::string text;
  for (size_t index = 0; parameters && index < sizes.size(); ++index) {
    long long value = kNotSmall;
    int word;
    if (sizes[index] == sizeof value) memcpy(&value, parameters[index], sizeof value);
    if (sizes[index] == sizeof word) value = *static_cast<int*>(memcpy(&word, parameters[index], sizeof word));
    text += '\t' + std::to_string(-kNotSmall < value && value < kNotSmall ? value : kNotSmall);
  }
  return text;
}

template <class Config>
void on_launch(const CUpti_CallbackData& data, const void* handle, void** parameters, const Config& c) {
  std::unique_lock lock(tracer.mutex);
  if (!tracer.function_of.count(handle)) {
    lock.unlock();  // these take the dynamic loader's lock and the driver's
    const std::string library = calling_library();
    const auto sizes = parameter_bytes(handle);
    lock.lock();
    const auto module = tracer.module_of.find(handle);
    tracer.function_of[handle] = {tracer.functions, sizes};
    emit(line("function", tracer.functions++, number_of(data.symbolName), number_of(library.c_str()),
              module == tracer.module_of.end() ? -1 : module->second));
  }
  const Function& function = tracer.function_of[handle];
  emit(line(made_graph_node ? "node" : "launch", data.correlationId, function.number, c.gridDimX, c.gridDimY,
            c.gridDimZ, c.blockDimX, c.blockDimY, c.blockDimZ,
            std::to_string(c.sharedMemBytes) + small_integers(function.parameter_bytes, parameters)));
}

template <class Parameters>
const Parameters& as(const CUpti_CallbackData& data) {
  return *static_cast<const Parameters*>(data.functionParams);
}

void note_host_call(const CUpti_CallbackData& data) {
  uint64_t now = 0;
  cuptiGetTimestamp(&now);
  if (data.callbackSite == CUPTI_API_ENTER) return static_cast<void>(call_began = now);
  const std::lock_guard lock(tracer.noting);
  if (call_began) tracer.host_calls.push_back({data.correlationId, std::exchange(call_began, 0), now});
}

void emit_host_calls() {
  std::unique_lock lock(tracer.noting);
  const auto calls = std::exchange(tracer.host_calls, {});
  lock.unlock();
  std::string text;
  for (const auto& each : calls) text += line("host", each.correlation, each.start, each.end);
  emit(text);
}

// Returns whether nothing more is to be done about the call.
bool follow_call(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const bool is_light = tracer.is_light;
  for (auto seen = tracer.last_correlation.load(); seen < data.correlationId;)
    if (tracer.last_correlation.compare_exchange_weak(seen, data.correlationId)) break;
  const bool is_wait = is_among(kWaits, id);
  if (is_light && !is_wait) note_host_call(data);
  if (is_light && is_among(kLaunches, id)) return true;
  if (!is_wait && !is_among(kCopies, id)) return is_among(kCounted, id);
  const auto now = std::chrono::steady_clock::now();
  if (data.callbackSite == CUPTI_API_ENTER)
    wait_began = now;
  else if (is_wait || now - wait_began > kLongCopy)
    emit(line("wait", data.correlationId, std::chrono::nanoseconds(now - wait_began).count(), int{is_wait}));
  return is_light || !is_wait;
}

void on_call(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (tracer.follows_steps && follow_call(id, data)) return;
  if (data.callbackSite == CUPTI_API_ENTER) {
    loaded_module = -1;
    made_graph_node = false;
    return;
  }
  if (*static_cast<const CUresult*>(data.functionReturnValue) != CUDA_SUCCESS) return;
  if (is_among(kWaits, id)) return static_cast<void>(cuptiActivityFlushAll(0));
  // Steps may have been followed when the call began.
  if (is_among(kCopies, id) || is_among(kCounted, id)) return;
  if (id == CALL(cuLaunchKernel) || id == CALL(cuLaunchKernel_ptsz)) {
    const auto& call = as<cuLaunchKernel_params>(data);
    return on_launch(data, call.f, call.kernelParams, call);
  }
  if (id == CALL(cuLaunchCooperativeKernel) || id == CALL(cuLaunchCooperativeKernel_ptsz)) {
    const auto& call = as<cuLaunchCooperativeKernel_params>(data);
    return on_launch(data, call.f, call.kernelParams, call);
  }
  if (id == CALL(cuLaunchKernelEx) || id == CALL(cuLaunchKernelEx_ptsz)) {
    const auto& call = as<cuLaunchKernelEx_params>(data);
    return on_launch(data, call.f, call.kernelParams, *call.config);
  }
  const std::lock_guard lock(tracer.mutex);
  if (id == CALL(cuModuleGetFunction)) {
    const auto& call = as<cuModuleGetFunction_params>(data);
    const auto module = tracer.module_of.find(call.hmod);
    const int number = module == tracer.module_of.end() ? -1 : module->second;
    tracer.module_of[*call.hfunc] = number;
  } else {
    // Every way to load a module returns it through its first parameter.
    tracer.module_of[*as<cuModuleLoad_params>(data).module] = loaded_module;
  }
}

void CUPTIAPI on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) on_call(id, *static_cast<const CUpti_CallbackData*>(data));
}

void CUPTIAPI give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = static_cast<uint8_t*>(aligned_alloc(64, kBufferBytes));
  *size = *buffer ? kBufferBytes : 0;
  *most_records = 0;
}

// The line with the record's stream, and with the fields that tie it to a step if steps are followed.
template <class Record>
std::string placed(std::string text, const Record& record, uint64_t bytes = 0, int source = 0, int target = 0) {
  text.pop_back();
  if (!tracer.follows_steps) return text + line("", 0, 0, record.streamId);
  return text + line("", record.correlationId, record.deviceId, record.streamId, record.graphId, bytes, source, target);
}

template <class Copy>
std::string copy_line(const Copy& copy) {
  return placed(line("memcpy", copy.start, copy.end, int{copy.copyKind}), copy, copy.bytes, copy.srcKind, copy.dstKind);
}

// Later versions of these records only add fields at their ends.
void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t* buffer, size_t, size_t used) {
  std::string text;
  size_t dropped = 0;
  cuptiActivityGetNumDroppedRecords(context, stream, &dropped);
  const std::lock_guard lock(tracer.mutex);
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
      const auto& k = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);
      text += placed(line("kernel", k.correlationId, number_of(k.name), k.start, k.end, k.gridX, k.gridY, k.gridZ,
                          k.blockX, k.blockY, k.blockZ, k.dynamicSharedMemory, k.staticSharedMemory,
                          k.registersPerThread),
                     k);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
      const auto& set = *reinterpret_cast<const CUpti_ActivityMemset4*>(record);
      text += placed(line("memset", set.start, set.end), set, set.bytes, 0, set.memoryKind);
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
      text += copy_line(*reinterpret_cast<const CUpti_ActivityMemcpy5*>(record));
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
      text += copy_line(*reinterpret_cast<const CUpti_ActivityMemcpyPtoP4*>(record));
    }
  }
  emit(dropped ? text + line("dropped", dropped) : text);
  free(buffer);
}

CUptiResult watch_launches(bool on) {
  for (const auto id : kLaunches)
    if (const auto status = cuptiEnableCallback(on, tracer.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id)) return status;
  for (const auto kind : kActivities)
    if (const auto status = on ? cuptiActivityEnable(kind) : cuptiActivityDisable(kind)) return status;
  return CUPTI_SUCCESS;
}

void watch_steps(bool on) {
  const auto enable = [on](const auto& ids) {
    for (const auto id : ids) cuptiEnableCallback(on, tracer.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  };
  enable(kWaits);
  enable(kCopies);
  enable(kCounted);
}

CUptiResult subscribe() {
  if (const auto status = cuptiSubscribe(&tracer.subscriber, on_callback, nullptr)) return status;
  if (const auto status = cuptiActivityRegisterCallbacks(give_buffer, take_buffer)) return status;
  for (const auto id : kResources)
    if (const auto status = cuptiEnableCallback(1, tracer.subscriber, CUPTI_CB_DOMAIN_RESOURCE, id)) return status;
  for (const auto id : kLoads)
    if (const auto status = cuptiEnableCallback(1, tracer.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id)) return status;
  if (tracer.follows_steps) watch_steps(true);
  return watch_launches(true);
}

// CUPTI's own periodic flush hands over only buffers that are full.
void flush_periodically() {
  for (;;) {
    std::this_thread::sleep_for(kFlushPeriod);
    const std::lock_guard lock(tracer.flushing);
    if (tracer.is_ending) return;
    if (!tracer.is_light) cuptiActivityFlushAll(0);
  }
}

void flush_at_exit() {
  if (tracer.process != getpid()) return;
  const std::lock_guard lock(tracer.flushing);
  tracer.is_ending = true;
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

}  // namespace

extern "C" void xbackend_flush() {
  if (!tracer.subscriber || tracer.process != getpid()) return;
  cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  emit_host_calls();
}

// While launches are not watched, they cost the host what they usually do.
extern "C" void xbackend_watch(int on) { watch_launches(on); }

// It may be called before the driver has injected the tracer.
extern "C" void xbackend_follow_steps(int on) {
  tracer.follows_steps = on;
  tracer.is_light = false;
  if (tracer.subscriber) watch_steps(on);
}

// The callbacks on launches stay, and only read the clock: the host's pace decides what a change can save.
extern "C" void xbackend_lighten(int on) { tracer.is_light = on; }

// A correlation id that no earlier launch exceeds and every later one does. It is 0 until the tracer has started.
extern "C" uint32_t xbackend_mark() {
  if (!tracer.subscriber || tracer.process != getpid()) return 0;
  static const auto count_devices =
      reinterpret_cast<CUresult (*)(int*)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "cuDeviceGetCount"));
  if (int count; count_devices) count_devices(&count);
  return tracer.last_correlation;
}

// The time on the clock of the records, or 0.
extern "C" uint64_t xbackend_now() {
  uint64_t now = 0;
  if (tracer.subscriber) cuptiGetTimestamp(&now);
  return now;
}

extern "C" void xbackend_stop() {
  if (tracer.subscriber) {
    xbackend_flush();
    watch_launches(false);
    cuptiUnsubscribe(tracer.subscriber);
  }
  const std::lock_guard lock(tracer.mutex);
  tracer.subscriber = nullptr;
  close(tracer.events);
  tracer.events = -1;
}

// Returns null, or why it could not start.
extern "C" const char* xbackend_start(const char* folder) {
  if (tracer.subscriber) return "xbackend is already tracing this process";
  tracer.folder = folder;
  tracer.process = getpid();
  tracer.names.clear();
  tracer.module_of.clear();
  tracer.function_of.clear();
  tracer.events = open((tracer.folder + "/events").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (tracer.events < 0) return "its folder cannot be written";
  const char* reason = nullptr;
  if (const auto status = subscribe()) {
    reason = "an unknown CUPTI error";
    cuptiGetResultString(status, &reason);
    emit(line("refused", reason));
    xbackend_stop();
  }
  return reason;
}

// The driver calls this in each process whose CUDA_INJECTION64_PATH names the library.
extern "C" int InitializeInjection() {
  const char* parent = getenv("XBACKEND_TRACE");
  if (!parent) return 1;
  std::string folder = std::string(parent) + "/" + std::to_string(getpid()) + "-XXXXXX";
  if (mkdtemp(folder.data()) && !xbackend_start(folder.c_str())) {
    // A process may end by _exit or a signal, as multiprocessing's do, and keeps only what was flushed.
    for (const auto id : kWaits) cuptiEnableCallback(1, tracer.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    std::thread(flush_periodically).detach();
    atexit(flush_at_exit);
  }
  return 1;
}
