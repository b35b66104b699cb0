#include "runtime/devices/cuda_api.hpp"

#include <dlfcn.h>

#include <array>

#include "runtime/devices/driver_library.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime::devices::cuda {
namespace {

constexpr const char* kLibrary = "libcuda.so.1";

[[noreturn]] void refuse_missing_driver() {
  refuse("there is no CUDA driver (", kLibrary, "); install NVIDIA's, or compile the model for ",
         "the CPU");
}

Api load_api() {
  void* library = open_driver(kLibrary);
  if (library == nullptr) refuse_missing_driver();
  const auto find = [&](const char* name, const char* older_name) {
    void* function = dlsym(library, name);
    if (function == nullptr && older_name != nullptr) function = dlsym(library, older_name);
    if (function == nullptr)
      refuse("the CUDA driver is too old, since it lacks ", name,
             "; install one for CUDA 12 or later");
    return function;
  };
  Api api{};
#define FERRULE_FIND(name, suffix, ...) \
  api.name = reinterpret_cast<decltype(api.name)>(find("cu" #name suffix, nullptr));
#define FERRULE_FIND_EITHER(name, suffix, ...) \
  api.name = reinterpret_cast<decltype(api.name)>(find("cu" #name suffix, "cu" #name));
  FERRULE_CUDA_FUNCTIONS(FERRULE_FIND)
  FERRULE_CUDA_RENAMED_FUNCTIONS(FERRULE_FIND_EITHER)
#undef FERRULE_FIND
#undef FERRULE_FIND_EITHER
  return api;
}

/// CUDA keeps a kernel's fault, and gives it to every later call in the process.
bool is_sticky(Status status) {
  return status == kIllegalAddress || status == kLaunchTimeout || status == kAssertion ||
         (status >= kStackError && status <= kLaunchFailed);
}

const char* advice_for(Status status) {
  if (status == kOutOfMemory) return "free some of the GPU's memory, or use smaller inputs";
  if (status == kNotInitialised)
    return "a GPU cannot be used after fork if the parent process has started CUDA";
  if (!is_sticky(status)) return "if it fails again, check the GPU and its driver with nvidia-smi";
  return "a kernel has crashed, and CUDA cannot go on until the process is restarted; check that "
         "the GPU tensors that were passed are valid";
}

}  // namespace

const Api& api() {
  refuse_if_forked();
  static const Api loaded = load_api();
  return loaded;
}

void check(Status status, const char* action) {
  if (status == kSuccess) return;
  const char* reason = nullptr;
  api().GetErrorString(status, &reason);
  refuse("CUDA could not ", action, ": ", reason != nullptr ? reason : "unknown", " (error ",
         status, "); ", advice_for(status));
}

DeviceInfo describe(int ordinal) {
  const Status started = api().Init(0);
  if (started == kStubLibrary) refuse_missing_driver();
  int count = 0;
  if (started != kNoDevice) {
    check(started, "start");
    check(api().DeviceGetCount(&count), "count its devices");
  }
  if (count == 0) {
    refuse("the CUDA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or compile ",
           "the model for the CPU");
  }
  if (ordinal < 0 || ordinal >= count)
    refuse("there is no cuda:", ordinal, ": this machine has ", counted(count, "CUDA device"));

  constexpr const char* kAction = "describe the GPU";
  int handle = 0;
  int major = 0;
  int minor = 0;
  std::array<char, 256> name{};
  check(api().DeviceGet(&handle, ordinal), kAction);
  check(api().DeviceGetName(name.data(), name.size() - 1, handle), kAction);
  check(api().DeviceGetAttribute(&major, kMajorVersion, handle), kAction);
  check(api().DeviceGetAttribute(&minor, kMinorVersion, handle), kAction);
  return {handle, name.data(), 10 * major + minor};
}

}  // namespace ferrule::runtime::devices::cuda
