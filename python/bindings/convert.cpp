#include "python/bindings/convert.hpp"

#include <fmt/core.h>

#include <bit>
#include <limits>
#include <optional>

namespace ferrule::python {
namespace {

using namespace nb::literals;

/// Takes a result of Python's C API, and turns its failure into an Error.
nb::object checked(PyObject* result, std::string_view what, std::string_view problem) {
  if (result) return nb::steal(result);
  PyErr_Clear();
  throw Error(fmt::format("{} {}", what, problem));
}

/// The runtime's strings end at a NUL, so a string that holds one would name something else.
std::string without_nul(nb::handle encoded, std::string_view what) {
  const auto bytes = nb::borrow<nb::bytes>(encoded);
  std::string text(bytes.c_str(), bytes.size());
  if (text.find('\0') != std::string::npos) throw Error(fmt::format("{} contains a NUL", what));
  return text;
}

/// Nothing unless the value is an integer from `least` to `most`.
std::optional<int64_t> to_integer(nb::handle value, int64_t least, int64_t most) {
  const nb::object index = nb::steal(PyNumber_Index(value.ptr()));
  if (!index.is_valid()) PyErr_Clear();
  int64_t result = 0;
  if (!index.is_valid() || PyBool_Check(value.ptr()) || !nb::try_cast(index, result)) return {};
  return result >= least && result <= most ? std::optional(result) : std::nullopt;
}

/// Naming no stream should stand for CUDA's default one, but PyTorch then orders nothing.
void order_before_default_stream(nb::handle value, std::string_view role, std::string_view name,
                                 bool is_written) {
  constexpr int kLegacyStream = 1;
  if (nb::hasattr(value, "__dlpack__"))
    export_for_stream(value, nb::int_(kLegacyStream), role, name, is_written);
}

}  // namespace

void wrong_type(nb::handle value, std::string_view what, std::string_view expected) {
  throw Error(fmt::format("{} must be {}, not {}", what, expected, nb::inst_name(value).c_str()));
}

bool is_list_or_tuple(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

bool is_mapping(nb::handle value) {
  return nb::isinstance<nb::dict>(value) ||
         nb::isinstance(value, nb::module_::import_("collections.abc").attr("Mapping"));
}

std::string to_text(nb::handle value, std::string_view what) {
  if (!nb::isinstance<nb::str>(value)) wrong_type(value, what, "a string");
  PyObject* encoded = PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape");
  return without_nul(checked(encoded, what, "is not valid Unicode"), what);
}

std::filesystem::path to_path(nb::handle value, std::string_view what) {
  if (!nb::isinstance<nb::str>(value) && !nb::hasattr(value, "__fspath__")) {
    wrong_type(value, what, "a string or a pathlib.Path");
  }
  const nb::object encode = nb::module_::import_("os").attr("fsencode");
  PyObject* encoded = PyObject_CallOneArg(encode.ptr(), value.ptr());
  return without_nul(checked(encoded, what, "cannot name a file"), what);
}

std::vector<int64_t> to_shape(nb::handle value, std::string_view what) {
  const auto malformed = [&] {
    return Error(fmt::format("{} must be a sequence of whole numbers, not {}", what,
                             nb::repr(value).c_str()));
  };
  if (!nb::isinstance<nb::sequence>(value) || nb::isinstance<nb::str>(value) ||
      nb::isinstance<nb::bytes>(value)) {
    throw malformed();
  }
  std::vector<int64_t> shape;
  for (const nb::handle item : checked(PySequence_Tuple(value.ptr()), what, "is not a sequence")) {
    const auto extent = to_integer(item, INT64_MIN, INT64_MAX);
    if (!extent) throw malformed();
    shape.push_back(*extent);
  }
  return shape;
}

int64_t to_int64(nb::handle value, std::string_view what) {
  const auto number = to_integer(value, INT64_MIN, INT64_MAX);
  if (!number) {
    throw Error(
        fmt::format("{} must be an integer of 64 bits, not {}", what, nb::repr(value).c_str()));
  }
  return *number;
}

int to_threads(nb::handle value) {
  if (value.is_none()) return 0;
  const auto threads = to_integer(value, 1, std::numeric_limits<int>::max());
  if (!threads) {
    throw Error(
        fmt::format("threads must be a positive integer or None, not {}", nb::repr(value).c_str()));
  }
  return static_cast<int>(*threads);
}

uint64_t to_limit(nb::handle value, std::string_view what) {
  if (value.is_none()) return 0;
  const auto limit = to_integer(value, 1, INT64_MAX);
  if (!limit) {
    throw Error(fmt::format("{} must be a positive integer or None, not {}", what,
                            nb::repr(value).c_str()));
  }
  return *limit;
}

std::vector<std::pair<std::string, nb::object>> to_named(nb::handle value, std::string_view what) {
  if (!is_mapping(value)) wrong_type(value, what, "a dict by inputs' names");
  std::vector<std::pair<std::string, nb::object>> items;
  for (const nb::handle item : nb::borrow<nb::mapping>(value).items()) {
    items.emplace_back(to_text(item[0], "an input's name"), item[1]);
  }
  return items;
}

/// Only a capsule with a version says whether it is read-only, and older libraries have none.
nb::object export_for_stream(nb::handle array, nb::handle stream, std::string_view role,
                             std::string_view name, bool is_written) try {
  const auto ask = [&](bool with_version) {
    const nb::object method = array.attr("__dlpack__");
    return with_version ? method("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0))
                        : method("stream"_a = stream);
  };
  try {
    return ask(is_written);
  } catch (nb::python_error& error) {
    if (!error.matches(is_written ? PyExc_TypeError : PyExc_BufferError)) throw;
    return ask(!is_written);
  }
} catch (nb::python_error& error) {
  refuse_unshared(error, role, name);
}

void refuse_unshared(nb::python_error& error, std::string_view role, std::string_view name) {
  if (!error.matches(PyExc_Exception)) throw std::move(error);
  throw Error(fmt::format("{} '{}' does not share its memory: {}", role, name,
                          nb::str(error.value()).c_str()));
}

BorrowedArray to_array(nb::handle value, std::string_view role, std::string_view name) {
  BorrowedArray array;
  if (!value.is_none() && nb::try_cast(value, array, false)) {
    if (array.device_type() == kDLCUDA) order_before_default_stream(value, role, name, false);
    return array;
  }

  const std::string what = fmt::format("{} '{}'", role, name);
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (!nb::isinstance(value, nb::make_tuple(numpy.attr("ndarray"), numpy.attr("generic")))) {
    wrong_type(value, what, "a NumPy array or an object that exports DLPack");
  }
  // DLPack has neither another byte order, nor strides that are not a whole number of elements.
  const nb::object dtype = value.attr("dtype");
  const bool numeric = nb::cast<bool>(nb::str("biufc").attr("__contains__")(dtype.attr("kind")));
  if (numeric) {
    const nb::object native =
        numpy.attr("array")(value, "dtype"_a = dtype.attr("newbyteorder")("="), "order"_a = "C");
    if (nb::try_cast(native, array, false)) return array;
  }
  throw Error(fmt::format("{} has type {}, which is not supported", what, nb::str(dtype).c_str()));
}

BorrowedArray to_writable(nb::handle value, std::string_view role, std::string_view name) {
  if (nb::ndarray<> array; !value.is_none() && nb::try_cast(value, array, false)) {
    if (array.device_type() == kDLCUDA) order_before_default_stream(value, role, name, true);
    return BorrowedArray(array);
  }
  BorrowedArray array = to_array(value, role, name);
  throw Error(fmt::format("{} '{}' would be written to, but {}", role, name,
                          nb::try_cast(value, array, false)
                              ? "is read-only"
                              : "its byte order or its strides do not allow that in place"));
}

DLTensor view_of(const BorrowedArray& array) {
  // A cl_mem is no address, so its offset stays apart.
  const bool is_handle = array.device_type() == kDLOpenCL;
  return {.data = const_cast<void*>(is_handle ? array.data_handle() : array.data()),
          .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
          .ndim = static_cast<int>(array.ndim()),
          .dtype = std::bit_cast<DLDataType>(array.dtype()),
          .shape = const_cast<int64_t*>(array.shape_ptr()),
          .strides = const_cast<int64_t*>(array.stride_ptr()),
          .byte_offset = is_handle ? array.byte_offset() : 0};
}

Tensor lend(BorrowedArray array) {
  struct Loan : DLManagedTensor {
    BorrowedArray array;
  };
  const auto release = [](DLManagedTensor* self) { delete static_cast<Loan*>(self); };
  return Tensor(new Loan{{view_of(array), nullptr, release}, std::move(array)});
}

nb::str from_text(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

nb::object from_tensor(Tensor tensor) {
  const DLTensor view = tensor.dlpack();
  const std::vector<size_t> shape(view.shape, view.shape + view.ndim);
  const nb::capsule owner(tensor.release(), [](void* managed) noexcept {
    ferrule_tensor_free(static_cast<DLManagedTensor*>(managed));
  });
  return nb::ndarray<nb::numpy>(view.data, shape.size(), shape.data(), owner, nullptr,
                                std::bit_cast<nb::dlpack::dtype>(view.dtype))
      .cast();
}

}  // namespace ferrule::python
