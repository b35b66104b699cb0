#include "codegen/c/nvrtc.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>
#include <span>

#include "codegen/c/nvrtc_api.hpp"
#include "support/error.hpp"

namespace ferrule::c_backend {
namespace {

using Api = NvrtcApi<int, void*>;

std::vector<std::string> library_names() {
  if (const char* chosen = std::getenv("FERRULE_NVRTC"))
    return {chosen};  // NOLINT(concurrency-mt-unsafe)
  return {"libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so"};
}

std::optional<Api> open_library(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  Api api{};
  bool is_whole = true;
  const auto find = [&]<class Function>(Function*& function, const char* symbol) {
    function = reinterpret_cast<Function*>(dlsym(library, symbol));
    is_whole = is_whole && function != nullptr;
  };
#define FERRULE_FIND(function) find(api.function, #function)
  FERRULE_FOR_NVRTC_FUNCTIONS(FERRULE_FIND);
#undef FERRULE_FIND
  return is_whole ? std::optional(api) : std::nullopt;
}

const std::optional<Api>& library() {
  static const std::optional<Api> api = []() -> std::optional<Api> {
    for (const std::string& name : library_names()) {
      if (const std::optional<Api> found = open_library(name)) return found;
    }
    return std::nullopt;
  }();
  return api;
}

void check(const Api& api, int result) {
  if (result != 0) fail("NVRTC failed: {}", api.nvrtcGetErrorString(result));
}

std::vector<std::string> options_for(const Api& api, int architecture) {
  std::pair<int, int> version;
  check(api, api.nvrtcVersion(&version.first, &version.second));
  int count = 0;
  check(api, api.nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check(api, api.nvrtcGetSupportedArchs(known.data()));
  if (std::ranges::count(known, architecture) == 0) {
    fail("NVRTC {}.{} cannot compile for sm_{}; it knows sm_{}", version.first, version.second,
         architecture, fmt::join(known, ", sm_"));
  }
  // The elementary functions' error bounds rely on each operation being rounded as it is written.
  std::vector<std::string> options{fmt::format("--gpu-architecture=sm_{}", architecture),
                                   "--std=c++17", "--fmad=false", "--disable-warnings",
                                   "--ptxas-options=--verbose"};
  // Its cache starts the GPU's driver, which a process cannot then use after a fork.
  if (version >= std::pair(12, 9)) options.emplace_back("--no-cache");
  return options;
}

}  // namespace

bool has_nvrtc() { return library().has_value(); }

CudaCode compile_cuda(const std::string& source, int architecture) {
  const std::optional<Api>& found = library();
  if (!found) {
    fail(
        "compiling for CUDA needs NVRTC, but {} could not be opened; install the CUDA toolkit, or "
        "set FERRULE_NVRTC to the path of its libnvrtc.so",
        fmt::join(library_names(), " or "));
  }
  const Api& api = *found;
  const std::vector<std::string> options = options_for(api, architecture);
  std::vector<const char*> pointers(options.size());
  std::ranges::transform(options, pointers.begin(), &std::string::c_str);

  void* program = nullptr;
  check(api, api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, api.nvrtcDestroyProgram);
  const auto read = [&](auto get_size, auto get) {
    size_t size = 0;
    check(api, get_size(program, &size));
    std::string bytes(size, '\0');
    check(api, get(program, bytes.data()));
    return bytes;
  };
  const auto text = [](const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); };

  const int result =
      api.nvrtcCompileProgram(program, static_cast<int>(pointers.size()), pointers.data());
  const std::string log = text(read(api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (result != 0) fail("NVRTC failed with {}: {}", api.nvrtcGetErrorString(result), log);
  const std::string cubin = read(api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
  const std::span bytes = std::as_bytes(std::span(cubin));
  return {text(read(api.nvrtcGetPTXSize, api.nvrtcGetPTX)), {bytes.begin(), bytes.end()}, log};
}

}  // namespace ferrule::c_backend
