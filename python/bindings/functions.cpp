#include "python/bindings/functions.hpp"

#include <fmt/core.h>

#include <cstring>
#include <vector>

#include "ferrule/functions.hpp"
#include "ferrule/vm.hpp"
#include "python/bindings/convert.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

/// Python gets a copy of each tensor, since it may keep what it is given for longer than the call.
struct CopiedTensor {
  std::byte* original;
  std::span<const std::byte> copy;
  nb::object array;
};

/// An input may be in read-only memory, or in an output's, so only what has changed is written.
void write_back(std::vector<CopiedTensor> copies) {
  std::erase_if(copies, [](const CopiedTensor& it) {
    return it.copy.empty() || std::memcmp(it.original, it.copy.data(), it.copy.size()) == 0;
  });
  for (const CopiedTensor& it : copies) std::memcpy(it.original, it.copy.data(), it.copy.size());
}

nb::object copy_tensor(const DLTensor& tensor, std::vector<CopiedTensor>& copies) {
  Tensor copy = vm::Value(tensor).tensor();
  for (int axis = 0; tensor.strides != nullptr && axis < tensor.ndim; ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != copy.dlpack().strides[axis]) {
      throw Error("a tensor that a kernel passes to Python must be compact");
    }
  }
  const std::span<const std::byte> bytes = copy.bytes();
  copies.push_back({static_cast<std::byte*>(tensor.data) + tensor.byte_offset, bytes,
                    from_tensor(std::move(copy))});
  return copies.back().array;
}

nb::object to_python(const PackedCall& call, size_t index, std::vector<CopiedTensor>& copies) {
  switch (call.code(index)) {
    case FERRULE_PACKED_INTEGER:
    case FERRULE_PACKED_UNSIGNED: return nb::int_(call.integer(index));
    case FERRULE_PACKED_BOOL: return nb::bool_(call.integer(index) != 0);
    case FERRULE_PACKED_REAL: return nb::float_(call.real(index));
    case FERRULE_PACKED_NULL: return nb::none();
    case FERRULE_PACKED_STRING: return from_text(call.string(index));
    case FERRULE_PACKED_DTYPE: return nb::str(ferrule_dtype_name(call.value(index).dtype));
    case FERRULE_PACKED_TENSOR:
    case FERRULE_PACKED_NDARRAY: return copy_tensor(call.tensor(index), copies);
    default:
      throw Error(fmt::format("argument {} has the type code {}, which Python cannot take", index,
                              call.code(index)));
  }
}

/// The functions themselves stay in Python, which may shut down before the registry does.
void call_python(const std::string& name, const PackedCall& call) {
  const nb::gil_scoped_acquire locked;
  try {
    std::vector<CopiedTensor> copies;
    nb::list arguments;
    for (size_t i = 0; i < call.size(); ++i) arguments.append(to_python(call, i, copies));
    const nb::object result =
        nb::module_::import_("ferrule._tvm_functions").attr("call")(from_text(name), arguments);
    write_back(std::move(copies));
    if (nb::isinstance<nb::int_>(result)) call.return_integer(to_int64(result, "its result"));
    if (nb::isinstance<nb::float_>(result)) call.return_real(nb::cast<double>(result));
  } catch (const nb::python_error& error) {
    const std::string raised = nb::repr(error.value()).c_str();
    // Only a message can pass through the kernel, so Ctrl-C is raised anew once the run has failed.
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    throw Error(fmt::format("the function '{}' raised {}", name, raised));
  }
}

}  // namespace

void define_functions(nb::module_& module) {
  module.def(
      "register_function",
      [](nb::handle name, bool replace) {
        const std::string text = to_text(name, "the function's name");
        register_function(
            text, [text](const PackedCall& call) { call_python(text, call); }, replace);
      },
      "name"_a.none(), "replace"_a);
  module.def(
      "remove_function",
      [](nb::handle name) { remove_function(to_text(name, "the function's name")); },
      "name"_a.none());
}

}  // namespace ferrule::python
