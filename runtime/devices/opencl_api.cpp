#include "runtime/devices/opencl_api.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <string_view>

#include "runtime/devices/driver_library.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime::devices::opencl {
namespace {

constexpr const char* kLibrary = "libOpenCL.so.1";

bool is_preloaded() { return dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != nullptr; }

/// An OpenCL that the program has already comes first, since tools such as oclgrind preload theirs.
void* find_library() {
  if (is_preloaded()) {
    note_driver_in_use();
    return RTLD_DEFAULT;
  }
  void* library = open_driver(kLibrary);
  if (library == nullptr) {
    refuse("OpenCL is not installed, since there is no ", kLibrary,
           "; install it with your GPU's driver, or compile the model for the CPU");
  }
  return library;
}

Api load_api() {
  void* library = find_library();
  const auto find = [&](const char* name) {
    void* function = dlsym(library, name);
    if (function == nullptr) refuse(kLibrary, " lacks ", name, "; install OpenCL 1.2 or later");
    return function;
  };
  Api api{};
#define FERRULE_FIND(name, ...) api.name = reinterpret_cast<decltype(api.name)>(find("cl" #name));
  FERRULE_OPENCL_FUNCTIONS(FERRULE_FIND)
#undef FERRULE_FIND
  return api;
}

/// OpenCL reports an empty list as a failure.
template <class Item, class Ask>
std::vector<Item> list(const Ask& ask) {
  uint32_t count = 0;
  if (ask(0, nullptr, &count) != kSuccess || count == 0) return {};
  std::vector<Item> items(count);
  return ask(count, items.data(), nullptr) == kSuccess ? items : std::vector<Item>();
}

}  // namespace

bool is_loaded() { return is_preloaded() || dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

const Api& api() {
  refuse_if_forked();
  static const Api loaded = load_api();
  return loaded;
}

DeviceInfo describe(DeviceId device) {
  std::array<char, 1024> name{};
  api().GetDeviceInfo(device, kDeviceName, name.size() - 1, name.data(), nullptr);
  const auto type = query<uint64_t>(api().GetDeviceInfo, device, kDeviceType);
  return {device, name.data(), (type & kTypeGpu) != 0};
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> devices;
  for (Platform platform : list<Platform>(api().GetPlatformIDs)) {
    const auto ask = [&](uint32_t room, DeviceId* ids, uint32_t* count) {
      return api().GetDeviceIDs(platform, kTypeAll, room, ids, count);
    };
    for (DeviceId id : list<DeviceId>(ask)) devices.push_back(describe(id));
  }
  return devices;
}

std::string devices_text(const std::vector<DeviceInfo>& devices) {
  std::string result = devices.empty() ? "none" : "";
  for (size_t i = 0; i < devices.size(); ++i)
    result += text(i == 0 ? "" : ", ", i, " (", devices[i].name, ")");
  return result;
}

std::optional<size_t> preferred_device(const std::vector<DeviceInfo>& devices) {
  const char* variable = std::getenv(kChoiceVariable);
  const std::string_view choice = variable != nullptr ? variable : "";
  const bool is_number = choice.find_first_not_of("0123456789") == std::string_view::npos;
  for (size_t i = 0; i < devices.size(); ++i) {
    if (choice.empty() ? devices[i].is_gpu
        : is_number    ? choice == text(i)
                       : devices[i].name.find(choice) != std::string::npos) {
      return i;
    }
  }
  if (choice.empty()) return std::nullopt;
  refuse(kChoiceVariable, " is '", choice, "', but must be the number of an OpenCL device or a ",
         "part of its name; this machine has ", devices_text(devices));
}

}  // namespace ferrule::runtime::devices::opencl
