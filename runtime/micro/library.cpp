#include "runtime/micro/library.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "runtime/core/dependencies.hpp"
#include "runtime/formats/note.hpp"
#include "runtime/micro/callbacks.hpp"
#include "runtime/micro/crt.hpp"

namespace ferrule::micro {
namespace {

/// While the descriptor is open, no other library has this path. A debugger would take /proc/self
/// for itself.
std::array<char, 48> path_of(int descriptor) {
  std::array<char, 16> process{};
  if (readlink("/proc/self", process.data(), process.size() - 1) < 0) process = {"self"};
  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/%s/fd/%d", process.data(), descriptor);
  return path;
}

/// Offers this runtime's functions to libraries that import them by name, even if it was itself
/// opened privately, as Python does.
void export_hooks() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&export_hooks), &self) == 0) return;
  if (void* handle = dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)) dlclose(handle);
}

/// Of a library that has been checked. A header's target follows its fixed part and a length.
bool is_for_gpu(std::span<const std::byte> library) {
  const std::optional<size_t> note = formats::find_note(library);
  const size_t start = note.value_or(library.size()) + sizeof(formats::Note) + sizeof(uint64_t);
  if (start > library.size()) return false;
  const std::string_view rest(reinterpret_cast<const char*>(library.data()) + start,
                              library.size() - start);
  return rest.starts_with("cuda") || rest.starts_with("opencl");
}

template <class Function>
void set_hook(void* handle, const char* name, Function* function) {
  if (auto* variable = static_cast<Function**>(dlsym(handle, name))) *variable = function;
}

}  // namespace

Library::~Library() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  if (handle_ != nullptr) {
    dlclose(handle_);
    // A library that cannot be unloaded keeps its path, and so must keep its descriptor.
    if (dlopen(path_of(descriptor_).data(), RTLD_NOW | RTLD_NOLOAD) != nullptr) return;
  }
  if (descriptor_ >= 0) close(descriptor_);
}

bool Library::open(const char* path) {
  if (const char* reason = copy(path)) return ferrule_fail("%s: %s", path, reason);
  formats::Complaint complaint = formats::check_file(bytes_);
  if (!complaint) complaint = formats::check_cpu(bytes_);
  const char* reason = complaint ? complaint->data() : load();
  return reason == nullptr || ferrule_fail("%s: %s", path, reason);
}

const char* Library::copy(const char* path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int source = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (source < 0) return std::strerror(errno);
  struct stat status{};
  const bool is_regular = fstat(source, &status) == 0 && S_ISREG(status.st_mode);
  descriptor_ = memfd_create("kernels", MFD_CLOEXEC);
  size_t size = 0;
  ssize_t sent = descriptor_ >= 0 ? 1 : -1;
  while (is_regular && sent > 0) {
    sent = TEMP_FAILURE_RETRY(sendfile(descriptor_, source, nullptr, INT32_MAX));
    if (sent > 0) size += sent;
  }
  const int error = errno;
  close(source);
  if (!is_regular) return "it is not a file";
  if (sent < 0) return std::strerror(error);
  if (size == 0) return nullptr;

  void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (data == MAP_FAILED) return std::strerror(errno);
  bytes_ = {static_cast<const std::byte*>(data), size};
  return nullptr;
}

const char* Library::load() {
  if (is_for_gpu(bytes_)) return "it was compiled for a GPU, which only the full runtime can use";
  const auto path = path_of(descriptor_);
  handle_ = dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    export_hooks();
    handle_ = dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle_ == nullptr) {
    const char* reason = dlerror();
    const size_t length = std::strlen(path.data());
    return std::strncmp(reason, path.data(), length) == 0 ? reason + length + 2 : reason;
  }
  runtime::keep_dependencies(handle_);
  set_hook(handle_, "__TVMAPISetLastError", TVMAPISetLastError);
  set_hook(handle_, "__TVMBackendAllocWorkspace", TVMBackendAllocWorkspace);
  set_hook(handle_, "__TVMBackendFreeWorkspace", TVMBackendFreeWorkspace);
  set_hook(handle_, "__TVMBackendParallelLaunch", TVMBackendParallelLaunch);
  set_hook(handle_, "__TVMBackendParallelBarrier", TVMBackendParallelBarrier);
  set_hook(handle_, "__TVMBackendGetFuncFromEnv", TVMBackendGetFuncFromEnv);
  return nullptr;
}

TVMBackendPackedCFunc Library::function(const char* name) const {
  // It belongs to a higher level of an artifact, and this runtime knows the lowest alone.
  if (std::strstr(name, ".x86-64-") != nullptr) return nullptr;
  // Names come from graphs, which are untrusted, and dlsym also finds data and all of libc.
  void* address = dlsym(handle_, name);
  const link_map* self = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&self));
  const bool is_own = formats::is_code(bytes_, reinterpret_cast<uintptr_t>(address) - self->l_addr);
  return is_own ? reinterpret_cast<TVMBackendPackedCFunc>(address) : nullptr;
}

}  // namespace ferrule::micro
