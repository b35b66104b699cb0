#include "runtime/core/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <system_error>
#include <tuple>

#include "runtime/core/dependencies.hpp"
#include "runtime/core/fork.hpp"
#include "runtime/core/hooks.hpp"
#include "runtime/formats/function_registry.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime {
namespace {

// dlopen hands back a library that is already loaded if either its name or its inode matches, so
// both must be made to stand for the file's present contents.

struct stat status_of(const MappedFile& file) {
  struct stat status{};
  fstat(file.descriptor(), &status);
  return status;
}

/// A path to the open file that no other loaded file has had. Descriptors are reused, so the path
/// also spells out the device and the inode in binary, with "./" for 1 and "/" for 0.
std::string unique_path(const MappedFile& file) {
  // A debugger would take /proc/self for itself.
  std::error_code error;
  std::string path = std::filesystem::canonical("/proc/self/fd", error).string() + "/";
  if (error) refuse("loading a model needs /proc, which is not mounted");
  const struct stat status = status_of(file);
  for (const uint64_t number : {uint64_t{status.st_dev}, uint64_t{status.st_ino}}) {
    for (int bit = 0; bit < 64; ++bit) path += (number >> bit & 1) != 0 ? "./" : "/";
  }
  return text(path, file.descriptor());
}

/// Records that an inode is loaded, for as long as the result lives. Null if it is loaded already
/// and has been written to since, as `cp` does to its destination.
std::shared_ptr<const void> claim_inode(const MappedFile& file) {
  using Version = std::tuple<int64_t, int64_t, int64_t>;
  // Never destroyed, since a model may be loaded while the process exits.
  static auto& loaded = *new std::map<std::pair<dev_t, ino_t>, std::weak_ptr<const Version>>;

  const struct stat status = status_of(file);
  const Version version{status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size};
  const auto lock = lock_process();
  std::erase_if(loaded, [](const auto& item) { return item.second.expired(); });
  std::weak_ptr<const Version>& slot = loaded[{status.st_dev, status.st_ino}];
  if (const auto claim = slot.lock()) return *claim == version ? claim : nullptr;
  const auto claim = std::make_shared<const Version>(version);
  slot = claim;
  return claim;
}

void* open_library(const MappedFile& file) {
  const std::string path = unique_path(file);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle != nullptr) return handle;
  std::string_view reason = dlerror();  // NOLINT(concurrency-mt-unsafe): it is per thread in glibc.
  if (reason.starts_with(path + ": ")) reason.remove_prefix(path.size() + 2);
  refuse("the library cannot be loaded: ", reason);
}

/// What TVMSystemLibEntryPoint() leads to.
struct FunctionRegistry {
  const char* names;
  void* const* functions;
};
using EntryPoint = const FunctionRegistry* const* (*)();

}  // namespace

Library::Library(const MappedFile& file, const std::optional<formats::Header>& header)
    : segments_(formats::read_segments(file.bytes())) {
  if (const std::optional<MappedFile> bound = bind_imports(file, header.has_value())) {
    load(*bound);
  } else {
    claim_ = claim_inode(file);
    claim_ ? load(file) : load(MappedFile::in_memory(file.bytes(), file.name()));
  }
  set_hooks();
  read_registry();
  if (header && header->levels.size() > 1) {
    const formats::Level& level = header->level();
    level_suffix_ = &level == &header->levels.front() ? "" : formats::level_suffix(level.target);
  }
  lookup_linked_param_ = function("_lookup_linked_param" + level_suffix_.value_or(""));
}

void Library::load(const MappedFile& file) {
  const SystemSymbolCollector collector(registered_);
  handle_.reset(open_library(file));
  keep_dependencies(handle_.get());
  const link_map* self = nullptr;
  dlinfo(handle_.get(), RTLD_DI_LINKMAP, static_cast<void*>(&self));
  base_ = self->l_addr;
}

void Library::set_hooks() const {
  std::vector<Hook> all = hooks(symbol(kBarrierVariable) != nullptr);
  // Kernels only hand their context back, so any pointer will do.
  all.push_back({"__tvm_module_ctx", handle_.get()});
  // Another model may be running the same library, so a hook that is set is left alone.
  for (const Hook& hook : all) {
    auto* variable = static_cast<void**>(symbol(hook.variable));
    const auto lock = lock_process();
    if (room_at(variable, PF_W) > 0 && *variable != hook.function) *variable = hook.function;
  }
}

void Library::read_registry() {
  void* entry_point = symbol("TVMSystemLibEntryPoint");
  if (room_at(entry_point, PF_X) == 0) return;
  const FunctionRegistry* const* module = reinterpret_cast<EntryPoint>(entry_point)();
  if (module == nullptr || *module == nullptr) return;
  const auto [names, functions] = **module;
  size_t index = 0;
  for (const std::string_view name : formats::read_registry_names({names, room_at(names, PF_R)})) {
    registered_.push_back({std::string(name), functions[index++]});
  }
}

void Library::Close::operator()(void* handle) const { dlclose(handle); }

void* Library::symbol(const char* name) const { return dlsym(handle_.get(), name); }

uint64_t Library::room_at(const void* address, uint32_t flag) const {
  for (const Elf64_Phdr& segment : segments_) {
    const uint64_t position = reinterpret_cast<uintptr_t>(address) - base_ - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && (segment.p_flags & flag) != 0 && position < segment.p_memsz) {
      return segment.p_memsz - position;
    }
  }
  return 0;
}

PackedFunction Library::function(const std::string& name) const {
  if (level_suffix_ && name.substr(std::min(name.find('.'), name.size())) != *level_suffix_)
    return nullptr;
  const auto listed = std::ranges::find(registered_, name, &SystemSymbol::name);
  void* address = listed != registered_.end() ? listed->address : symbol(name.c_str());
  // Names come from graphs, which are untrusted, and dlsym also finds data and all of libc.
  return room_at(address, PF_X) > 0 ? reinterpret_cast<PackedFunction>(address) : nullptr;
}

const void* Library::linked_param(int64_t storage_id, uint64_t bytes) const {
  if (lookup_linked_param_ == nullptr) return nullptr;
  PackedValue argument{.integer = storage_id};
  int code = kPackedInteger;
  PackedValue result{};
  int result_code = kPackedNull;
  const int status = lookup_linked_param_(&argument, &code, 1, &result, &result_code, nullptr);
  if (status != 0 || result_code != kPackedPointer || result.pointer == nullptr) return nullptr;
  if (room_at(result.pointer, PF_R) < bytes) {
    refuse("the library's parameter for storage ", storage_id, " has fewer than the graph's ",
           bytes, " bytes; the files may be of different models");
  }
  return result.pointer;
}

Library load_library(const formats::ModelFiles& files) {
  return in_file(files.library->name(), [&] {
    formats::check_runs_here(files.library->bytes());
    return Library(*files.library, files.header);
  });
}

}  // namespace ferrule::runtime
