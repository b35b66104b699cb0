#include "python/bindings/convert.hpp"

#include <fmt/core.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>

#include "runtime/formats/tensor_type.hpp"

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

/// Whether the type is one that ml_dtypes adds to NumPy, and that NumPy's DLPack does not know.
bool is_added_type(DLDataType dtype) {
  return dtype.bits < 8 ? !formats::same_dtype(dtype, formats::kTvmBool)
                        : dtype.code == kDLBfloat || dtype.code > FERRULE_DTYPE_BOOL;
}

DLDataType unsigned_like(DLDataType dtype) {
  return {kDLUInt, std::max<uint8_t>(dtype.bits, 8), 1};
}

bool is_numpy(nb::handle value) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  return nb::isinstance(value, nb::make_tuple(numpy.attr("ndarray"), numpy.attr("generic")));
}

std::optional<DLDataType> added_type_of(nb::handle array) {
  const nb::object type = array.attr("dtype").attr("type");
  if (!type.attr("__module__").equal(nb::str("ml_dtypes"))) return std::nullopt;
  return formats::parse_dtype(nb::cast<std::string_view>(type.attr("__name__")));
}

/// The same memory, as unsigned integers.
nb::object bits_of(nb::handle array, DLDataType dtype) {
  return nb::module_::import_("numpy").attr("asarray")(array).attr("view")(
      numpy_dtype(unsigned_like(dtype))
          .attr("newbyteorder")(array.attr("dtype").attr("byteorder")));
}

BorrowedArray with_type(const BorrowedArray& bits, DLDataType dtype) {
  const std::vector<size_t> shape(bits.shape_ptr(), bits.shape_ptr() + bits.ndim());
  const nb::capsule owner(new BorrowedArray(bits),
                          [](void* held) noexcept { delete static_cast<BorrowedArray*>(held); });
  return {bits.data(), shape.size(),      shape.data(),
          owner,       bits.stride_ptr(), std::bit_cast<nb::dlpack::dtype>(dtype),
          kDLCPU};
}

/// Other libraries pack such elements, where Ferrule gives each a byte.
void refuse_packed(nb::dlpack::dtype dtype, std::string_view role, std::string_view name) {
  if (is_narrower_than_a_byte(std::bit_cast<DLDataType>(dtype))) {
    throw Error(fmt::format("{} '{}' has elements of {} bits, so it must be an array of ml_dtypes",
                            role, name, dtype.bits));
  }
}

}  // namespace

bool is_narrower_than_a_byte(DLDataType dtype) { return dtype.bits < 8 && is_added_type(dtype); }

nb::object numpy_dtype(DLDataType dtype) {
  const char* name = ferrule_dtype_name(dtype);
  const nb::object make = nb::module_::import_("numpy").attr("dtype");
  if (!is_added_type(dtype)) return make(name);
  try {
    return make(nb::module_::import_("ml_dtypes").attr(name));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_ImportError) && !error.matches(PyExc_AttributeError)) throw;
    throw Error(fmt::format("NumPy has no type for {}; install the package ml_dtypes", name));
  }
}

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
    refuse_packed(array.dtype(), role, name);
    if (array.device_type() == kDLCUDA) order_before_default_stream(value, role, name, false);
    return array;
  }

  const std::string what = fmt::format("{} '{}'", role, name);
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (!is_numpy(value)) wrong_type(value, what, "a NumPy array or an object that exports DLPack");
  if (const std::optional<DLDataType> added = added_type_of(value))
    return with_type(to_array(bits_of(value, *added), role, name), *added);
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
    refuse_packed(array.dtype(), role, name);
    if (array.device_type() == kDLCUDA) order_before_default_stream(value, role, name, true);
    return BorrowedArray(array);
  }
  if (const auto added = is_numpy(value) ? added_type_of(value) : std::nullopt)
    return with_type(to_writable(bits_of(value, *added), role, name), *added);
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

nb::object numpy_view(const DLTensor& tensor, nb::handle owner) {
  const std::vector<size_t> shape(tensor.shape, tensor.shape + tensor.ndim);
  const bool is_added = is_added_type(tensor.dtype);
  const DLDataType dtype = is_added ? unsigned_like(tensor.dtype) : tensor.dtype;
  const nb::object array =
      nb::ndarray<nb::numpy>(tensor.data, shape.size(), shape.data(), owner, tensor.strides,
                             std::bit_cast<nb::dlpack::dtype>(dtype))
          .cast(nb::rv_policy::reference);
  return is_added ? array.attr("view")(numpy_dtype(tensor.dtype)) : array;
}

nb::object from_tensor(Tensor tensor) {
  DLTensor view = tensor.dlpack();
  view.strides = nullptr;
  const nb::capsule owner(tensor.release(), [](void* managed) noexcept {
    ferrule_tensor_free(static_cast<DLManagedTensor*>(managed));
  });
  return numpy_view(view, owner);
}

}  // namespace ferrule::python
