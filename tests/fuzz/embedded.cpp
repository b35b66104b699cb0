// A graph and, after a NUL, a params blob, for the executor of the embedded runtimes. One that is
// accepted runs on kernels that touch every byte of their arguments.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/micro/crt.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace {

constexpr size_t kMostBytes = 1 << 20;

size_t bytes_of(const DLTensor& tensor) {
  const size_t element = (tensor.dtype.bits + 7) / 8;
  return std::accumulate(tensor.shape, tensor.shape + tensor.ndim, element, std::multiplies<>());
}

int touch(TVMValue* arguments, int* /*codes*/, int count, TVMValue* /*result*/,
          int* /*result_code*/, void* /*resource*/) {
  for (const TVMValue& argument : std::span(arguments, count)) {
    const auto& tensor = *static_cast<const DLTensor*>(argument.v_handle);
    std::fill_n(static_cast<char*>(tensor.data), bytes_of(tensor), 1);
  }
  return 0;
}

TVMBackendPackedCFunc find(const void* /*context*/, const char* name) {
  return std::string_view(name) == "_lookup_linked_param" ? nullptr : touch;
}

DLTensor view(const Entry& entry, std::vector<char>& data) {
  data.resize(entry.bytes);
  return {data.data(), {kDLCPU, 0}, static_cast<int>(entry.rank), entry.dtype, entry.shape};
}

}  // namespace

tvm_crt_error_t TVMPlatformMemoryAllocate(size_t bytes, DLDevice /*device*/, void** out) {
  *out = bytes <= kMostBytes ? std::malloc(bytes) : nullptr;
  return *out != nullptr ? kTvmErrorNoError : kTvmErrorPlatformNoMemory;
}

tvm_crt_error_t TVMPlatformMemoryFree(void* block, DLDevice /*device*/) {
  std::free(block);
  return kTvmErrorNoError;
}

void ferrule::fuzz::test(std::span<const std::byte> input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  const std::string json(text.substr(0, text.find('\0')));
  const std::string_view params = text.substr(std::min(json.size() + 1, text.size()));
  const Kernels kernels{find, nullptr};
  Executor* executor = ferrule_executor_create(json.c_str(), &kernels);
  if (executor == nullptr) return;
  has_accepted = true;

  Graph& graph = executor->graph;
  ferrule_params_load(&graph, params.data(), params.size());
  std::vector<char> data;
  for (Argument& argument : std::span(graph.arguments, graph.argument_count)) {
    const DLTensor tensor = view(*argument.entry, data);
    require(ferrule_executor_set(&argument, &tensor, true));
  }
  require(ferrule_executor_run(executor));
  for (size_t index = 0; index < graph.result_count; ++index) {
    const DLTensor tensor = view(*graph.results[index], data);
    require(ferrule_executor_get(executor, index, &tensor));
  }
  ferrule_executor_destroy(executor);
}
