// Python's values as Ferrule's. A value of the wrong kind throws Error, which calls it `what`.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ferrule/runtime.hpp"

namespace ferrule::python {

namespace nb = nanobind;

/// Keeps its object's memory alive.
using BorrowedArray = nb::ndarray<nb::ro>;

[[noreturn]] void wrong_type(nb::handle value, std::string_view what, std::string_view expected);

bool is_list_or_tuple(nb::handle value);
bool is_mapping(nb::handle value);

std::string to_text(nb::handle value, std::string_view what);
std::filesystem::path to_path(nb::handle value, std::string_view what);
std::vector<int64_t> to_shape(nb::handle value, std::string_view what);

int64_t to_int64(nb::handle value, std::string_view what);

/// Zero for None, as LoadOptions has it.
int to_threads(nb::handle value);

/// The same for one of the virtual machine's limits.
uint64_t to_limit(nb::handle value, std::string_view what);

/// The items of a mapping whose keys are inputs' names.
std::vector<std::pair<std::string, nb::object>> to_named(nb::handle value, std::string_view what);

/// Copies only an array that DLPack cannot describe. Messages call it `role` and then `name`.
BorrowedArray to_array(nb::handle value, std::string_view role, std::string_view name);

/// The same for an array that is going to be written, which is never copied.
BorrowedArray to_writable(nb::handle value, std::string_view role, std::string_view name);

/// The array's DLPack capsule. Its library makes `stream` wait for the elements. The two functions
/// above do that for CUDA's default stream.
nb::object export_for_stream(nb::handle array, nb::handle stream, std::string_view role,
                             std::string_view name, bool is_written);

/// Reports what an array's library has raised when it was asked for DLPack.
[[noreturn]] void refuse_unshared(nb::python_error& error, std::string_view role,
                                  std::string_view name);

DLTensor view_of(const BorrowedArray& array);

/// The tensor keeps the array alive.
Tensor lend(BorrowedArray array);

inline std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

/// Bytes that are not UTF-8 survive a round trip through to_text, as they do in Python's paths.
nb::str from_text(std::string_view text);

/// One that NumPy lacks comes from ml_dtypes, which is imported only then.
nb::object numpy_dtype(DLDataType dtype);

bool is_narrower_than_a_byte(DLDataType dtype);

/// A NumPy array over a tensor on the host. With no owner, it must not outlive the memory.
nb::object numpy_view(const DLTensor& tensor, nb::handle owner = {});

/// A NumPy array that takes over the tensor's memory.
nb::object from_tensor(Tensor tensor);

}  // namespace ferrule::python
