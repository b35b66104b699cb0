// Checks the arguments of a packed function whose shapes are all known.
//
// One loop compares them with a table, so the code does not grow with their number. Written out,
// the checks of a few dozen arguments take longer to compile than the kernel does.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "codegen/llvm/module.hpp"

namespace ferrule::llvm_backend {

struct StaticArgument {
  DLDataType dtype{};
  Extents shape;
  std::string complaint;  ///< For anything but a compact tensor of that type on the device.
};

/// The offsets of a DLTensor's fields on the target.
struct TensorLayout {
  int64_t pointer_bytes;
  int64_t data = 0;
  int64_t device = pointer_bytes;
  int64_t ndim = device + sizeof(DLDevice);
  int64_t dtype = ndim + sizeof(int32_t);
  int64_t shape = dtype + sizeof(DLDataType);
  int64_t strides = shape + pointer_bytes;
  int64_t byte_offset = (strides + pointer_bytes + 7) / 8 * 8;
};

/// Whether a DLTensor is on that device, with no offset on the CPU, and aligned on a GPU.
ValueRef is_placed_on(const Writer& out, ValueRef tensor, DLDeviceType device);

/// Whether a packed value with this i32 type code is a tensor.
ValueRef is_tensor_code(const Writer& out, ValueRef code);

/// `out` is writing a packed function, which has been given the right number of arguments. `fail`
/// ends it with the text at a pointer.
void check_static_arguments(const Writer& out, std::span<const StaticArgument> arguments,
                            DLDeviceType device, const std::function<void(ValueRef)>& fail);

}  // namespace ferrule::llvm_backend
