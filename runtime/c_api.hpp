// What the functions of the C API share: their error handling, and the checks of their arguments.
#pragma once

#include <cstddef>
#include <exception>
#include <new>
#include <span>
#include <string>

#include "ferrule/runtime.h"
#include "runtime/formats/message.hpp"
#include "runtime/model/options.hpp"
#include "runtime/vm/module.hpp"

struct FerruleLibrary {
  ferrule::runtime::vm::LibraryFile file;
};

namespace ferrule::runtime {

/// What ferrule_last_error() returns on this thread.
std::string& last_error();

/// Makes the exception that is being handled the last error.
FerruleStatus report_exception() noexcept;

template <class Body>
FerruleStatus guarded(const Body& body) noexcept {
  try {
    body();
    return FERRULE_OK;
  } catch (const std::exception&) {
    return report_exception();
  }
}

template <class T>
T* required(T* pointer, const char* parameter) {
  if (pointer == nullptr) refuse("the argument '", parameter, "' is null");
  return pointer;
}

template <class T>
std::span<T> array(T* items, size_t count, const char* parameter) {
  return {count == 0 ? items : required(items, parameter), count};
}

inline const FerruleTensorInfo* info_at(std::span<const FerruleTensorInfo> infos, size_t index) {
  return index < infos.size() ? &infos[index] : nullptr;
}

/// Checks the caller's options, which may be null, and fills in the number of threads.
Options read_options(const FerruleLoadOptions* given);

/// Refuses what is not a possible tensor on the host or on a GPU.
const DLTensor& checked_tensor(const DLTensor* tensor, const char* parameter);

/// For ferrule_string_free() to release.
char* copy_string(const std::string& string);

}  // namespace ferrule::runtime
