// <ferrule/vm.h>, on top of the formats and the virtual machine.

#include <cstdlib>
#include <cstring>
#include <optional>
#include <vector>

#include "ferrule/vm.h"
#include "runtime/c_api.hpp"
#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/executable_json.hpp"
#include "runtime/formats/late_bound.hpp"
#include "runtime/vm/machine.hpp"
#include "runtime/vm/module.hpp"
#include "runtime/vm/objects.hpp"

using namespace ferrule;
using namespace ferrule::runtime;
using formats::Bytes;
using formats::Executable;
using vm::Value;

struct FerruleExecutable {
  vm::Module module;
};

struct FerruleVm {
  FerruleVm(const vm::Module& module, const Options& options)
      : library(module.library ? std::optional(load_library(*module.library)) : std::nullopt),
        machine(vm::Program(module.executable,
                            library ? kernels(*module.library, options) : vm::Kernels()),
                options.threads, options.limits),
        observer{.should_stop = options.should_stop} {}

  vm::Kernels kernels(const formats::ModelFiles& files, const Options& options) const {
    return vm::kernels_of(*library, files.metadata ? &*files.metadata : nullptr, options.device);
  }

  std::optional<Library> library;
  vm::Machine machine;
  vm::Observer observer;
};

namespace {

static_assert(FERRULE_VALUE_TENSOR == static_cast<int>(vm::Kind::Tensor) &&
              FERRULE_VALUE_ADT == static_cast<int>(vm::Kind::Adt) &&
              FERRULE_VALUE_CLOSURE == static_cast<int>(vm::Kind::Closure) &&
              FERRULE_VALUE_STORAGE == static_cast<int>(vm::Kind::Storage));

/// Checks where a result goes before making it, and stores it only if that succeeds.
template <class Result, class Make>
FerruleStatus store(Result* result, const char* parameter, const Make& make) {
  return guarded([&] {
    required(result, parameter);
    *result = make();
  });
}

template <class Handle>
auto& contents(Handle* executable) {
  return required(executable, "executable")->module.executable;
}

Bytes bytes_at(const void* data, size_t size) {
  return array(static_cast<const std::byte*>(data), size, "data");
}

using HeldBytes = std::unique_ptr<void, decltype(&std::free)>;

HeldBytes copy_bytes(Bytes bytes) {
  HeldBytes copy(std::malloc(bytes.size()), std::free);
  if (copy == nullptr) throw std::bad_alloc();
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  return copy;
}

// A value's handle is one reference to its object.

vm::Object* object_of(const FerruleValue* handle) {
  return reinterpret_cast<vm::Object*>(const_cast<FerruleValue*>(handle));
}

Value value_of(const FerruleValue* handle, const char* parameter = "value") {
  return Value(retain(object_of(required(handle, parameter))));
}

std::vector<Value> values_of(const FerruleValue* const* handles, size_t count,
                             const char* parameter) {
  std::vector<Value> values;
  values.reserve(count);
  for (const FerruleValue* handle : array(handles, count, parameter)) {
    if (handle == nullptr) refuse("item ", values.size(), " of '", parameter, "' is null");
    values.push_back(value_of(handle));
  }
  return values;
}

FerruleValue* handle_of(Value value) { return reinterpret_cast<FerruleValue*>(value.release()); }

}  // namespace

void ferrule_bytes_free(void* data) { std::free(data); }

FerruleStatus ferrule_library_open(const char* path, FerruleLibrary** library) {
  return store(library, "library",
               [&] { return new FerruleLibrary{vm::open_library(required(path, "path"))}; });
}

FerruleStatus ferrule_library_open_bytes(const void* data, size_t size, FerruleLibrary** library) {
  return store(library, "library", [&] {
    return new FerruleLibrary{
        vm::open_library(MappedFile::in_memory(bytes_at(data, size), "the library in memory"))};
  });
}

const void* ferrule_library_bytes(const FerruleLibrary* library, size_t* size) {
  const Bytes bytes = library->file->library->bytes();
  *size = bytes.size();
  return bytes.data();
}

void ferrule_library_free(FerruleLibrary* library) { delete library; }

FerruleStatus ferrule_executable_load(const char* path, FerruleExecutable** executable) {
  return store(executable, "executable", [&] {
    const MappedFile file(required(path, "path"));
    return new FerruleExecutable{in_file(path, [&] { return vm::Module::read(file.bytes()); })};
  });
}

FerruleStatus ferrule_executable_load_bytes(const void* data, size_t size,
                                            FerruleExecutable** executable) {
  return store(executable, "executable",
               [&] { return new FerruleExecutable{vm::Module::read(bytes_at(data, size))}; });
}

FerruleStatus ferrule_library_executable(const FerruleLibrary* library,
                                         FerruleExecutable** executable) {
  return store(executable, "executable", [&] {
    std::optional<vm::Module> module = vm::Module::within(required(library, "library")->file);
    return module ? new FerruleExecutable{std::move(*module)} : nullptr;
  });
}

void ferrule_executable_free(FerruleExecutable* executable) { delete executable; }

FerruleStatus ferrule_executable_set_library(FerruleExecutable* executable,
                                             const FerruleLibrary* library) {
  return guarded([&] {
    required(executable, "executable")->module.library = required(library, "library")->file;
  });
}

FerruleStatus ferrule_executable_library(const FerruleExecutable* executable,
                                         FerruleLibrary** library) {
  return store(library, "library", [&] {
    const vm::LibraryFile& file = required(executable, "executable")->module.library;
    return file ? new FerruleLibrary{file} : nullptr;
  });
}

FerruleStatus ferrule_executable_save(const FerruleExecutable* executable, const char* path) {
  return guarded([&] {
    std::vector<std::byte> bytes = write_executable(contents(executable));
    if (std::string_view(required(path, "path")).ends_with(".VMExecutable")) {
      bytes = formats::wrap_executable(bytes);
    }
    write_file(path, bytes);
  });
}

FerruleStatus ferrule_executable_save_bytes(const FerruleExecutable* executable, void** data,
                                            size_t* size) {
  return store(data, "data", [&] {
    const std::vector<std::byte> bytes = write_executable(contents(executable));
    HeldBytes copy = copy_bytes(bytes);
    *required(size, "size") = bytes.size();
    return copy.release();
  });
}

FerruleStatus ferrule_executable_move_late_bound(FerruleExecutable* executable, const char* path,
                                                 uint64_t byte_limit) {
  return guarded(
      [&] { move_late_bound(contents(executable), required(path, "path"), byte_limit); });
}

FerruleStatus ferrule_executable_load_late_bound(FerruleExecutable* executable, const char* path) {
  return guarded([&] { load_late_bound(contents(executable), required(path, "path")); });
}

FerruleStatus ferrule_executable_move_late_bound_bytes(FerruleExecutable* executable,
                                                       uint64_t byte_limit, void** data,
                                                       size_t* size) {
  return store(data, "data", [&] {
    required(size, "size");
    const auto blob = write_params(large_constants(contents(executable), byte_limit));
    HeldBytes copy = copy_bytes(blob);
    unbind_large_constants(contents(executable), byte_limit);
    *size = blob.size();
    return copy.release();
  });
}

FerruleStatus ferrule_executable_load_late_bound_bytes(FerruleExecutable* executable,
                                                       const void* data, size_t size) {
  return guarded([&] { read_late_bound(contents(executable), bytes_at(data, size)); });
}

const char* ferrule_executable_function(const FerruleExecutable* executable, size_t function) {
  const auto& functions = executable->module.executable.functions;
  return function < functions.size() ? functions[function].name.c_str() : nullptr;
}

const char* ferrule_executable_parameter(const FerruleExecutable* executable, size_t function,
                                         size_t parameter) {
  const auto& functions = executable->module.executable.functions;
  if (function >= functions.size()) return nullptr;
  const std::vector<std::string>& names = functions[function].parameters;
  return parameter < names.size() ? names[parameter].c_str() : nullptr;
}

const char* ferrule_executable_kernel(const FerruleExecutable* executable, size_t kernel) {
  const auto& kernels = executable->module.executable.kernels;
  return kernel < kernels.size() ? kernels[kernel].name.c_str() : nullptr;
}

FerruleStatus ferrule_executable_find_function(const FerruleExecutable* executable,
                                               const char* name, size_t* function) {
  return store(function, "function", [&] {
    const std::optional<size_t> found = contents(executable).find_function(required(name, "name"));
    if (!found) refuse("the executable has no function '", name, "'");
    return *found;
  });
}

FerruleStatus ferrule_executable_list(const FerruleExecutable* executable, FerruleListing listing,
                                      char** text) {
  return store(text, "text", [&] {
    const Executable& listed = contents(executable);
    switch (listing) {
      case FERRULE_LISTING_CODE: return copy_string(disassemble(listed));
      case FERRULE_LISTING_CONSTANTS: return copy_string(list_constants(listed));
      case FERRULE_LISTING_DEVICES: return copy_string(list_devices(listed));
      case FERRULE_LISTING_KERNELS: return copy_string(list_kernels(listed));
      case FERRULE_LISTING_STATISTICS: return copy_string(list_statistics(listed));
      case FERRULE_LISTING_JSON: return copy_string(describe_executable(listed));
    }
    refuse("there is no listing ", static_cast<int>(listing));
  });
}

FerruleStatus ferrule_value_copy_tensor(const DLTensor* tensor, FerruleValue** value) {
  return store(value, "value",
               [&] { return handle_of(Value::copy(checked_tensor(tensor, "tensor"))); });
}

FerruleStatus ferrule_value_take_tensor(DLManagedTensor* tensor, FerruleValue** value) {
  return guarded([&] {
    const std::shared_ptr<DLManagedTensor> owner(required(tensor, "tensor"), ferrule_tensor_free);
    required(value, "value");
    *value = handle_of(Value::borrow(checked_tensor(&tensor->dl_tensor, "tensor"), owner));
  });
}

FerruleStatus ferrule_value_make_adt(int32_t tag, const FerruleValue* const* fields, size_t count,
                                     FerruleValue** value) {
  return store(value, "value",
               [&] { return handle_of(Value::adt(tag, values_of(fields, count, "fields"))); });
}

FerruleValue* ferrule_value_share(const FerruleValue* value) {
  return value != nullptr ? handle_of(value_of(value)) : nullptr;
}

void ferrule_value_free(FerruleValue* value) { const Value released(object_of(value)); }

FerruleValueKind ferrule_value_kind(const FerruleValue* value) {
  return static_cast<FerruleValueKind>(object_of(value)->kind);
}

FerruleStatus ferrule_value_tensor(const FerruleValue* value, DLTensor* tensor) {
  return store(tensor, "tensor", [&] {
    DLTensor view = value_of(value).tensor();
    if (!is_gpu(view.device)) view.device = kHost;
    view.dtype = public_dtype(view.dtype);
    return view;
  });
}

FerruleStatus ferrule_value_to_dlpack(const FerruleValue* value, DLManagedTensor** tensor) {
  return store(tensor, "tensor", [&] {
    const Value held = value_of(value);
    return export_tensor(held, held.tensor().device).release();
  });
}

FerruleStatus ferrule_value_tag(const FerruleValue* value, int32_t* tag) {
  return store(tag, "tag", [&] { return value_of(value).tag(); });
}

FerruleStatus ferrule_value_function(const FerruleValue* value, size_t* function) {
  return store(function, "function", [&] { return value_of(value).function(); });
}

FerruleStatus ferrule_value_field_count(const FerruleValue* value, size_t* count) {
  return store(count, "count", [&] { return value_of(value).field_count(); });
}

FerruleStatus ferrule_value_field(const FerruleValue* value, size_t index, FerruleValue** field) {
  return store(field, "field", [&] { return handle_of(value_of(value).field(index)); });
}

FerruleStatus ferrule_vm_create(const FerruleExecutable* executable,
                                const FerruleLoadOptions* options, FerruleVm** vm) {
  return store(vm, "vm", [&] {
    return new FerruleVm(required(executable, "executable")->module, read_options(options));
  });
}

void ferrule_vm_free(FerruleVm* vm) { delete vm; }

FerruleStatus ferrule_vm_invoke(const FerruleVm* vm, const char* function,
                                const FerruleValue* const* arguments, size_t count,
                                FerruleValue** result) {
  return store(result, "result", [&] {
    const size_t index =
        required(vm, "vm")->machine.program().function_index(required(function, "function"));
    std::vector<Value> values = values_of(arguments, count, "arguments");
    return handle_of(vm->machine.invoke(index, values, vm->observer));
  });
}

FerruleStatus ferrule_vm_invoke_closure(const FerruleVm* vm, const FerruleValue* closure,
                                        const FerruleValue* const* arguments, size_t count,
                                        FerruleValue** result) {
  return store(result, "result", [&] {
    const Value callee = value_of(closure, "closure");
    std::vector<Value> values = values_of(arguments, count, "arguments");
    return handle_of(required(vm, "vm")->machine.invoke(callee, values, vm->observer));
  });
}
