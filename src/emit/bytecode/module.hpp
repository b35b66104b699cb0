// An executable while it is being written: what all of its functions share.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "emit/program.hpp"
#include "loops/ir.hpp"
#include "runtime/formats/executable.hpp"
#include "runtime/formats/metadata.hpp"

namespace ferrule::bytecode {

class Module {
 public:
  /// Takes a kernel that computes shapes, and returns its number.
  using KernelAdder = std::function<int(loops::Function)>;

  explicit Module(KernelAdder add_kernel) : add_kernel(std::move(add_kernel)) {}

  /// A device's position in the executable's table. One that is new joins the table.
  int64_t add_device(DLDeviceType device);
  /// A constant's number. On one device, copies of one array have the same, and so do small arrays
  /// that are equal.
  int64_t add_constant(const Array& value, DLDeviceType device = kDLCPU);
  /// Fills in the list of kernels, once all are known.
  void name_kernels(std::span<const Program::Kernel> kernels);

  KernelAdder add_kernel;
  formats::Executable executable;
  formats::Metadata metadata;

 private:
  using Key = std::tuple<DLDeviceType, DType, Extents, const std::byte*, std::vector<std::byte>>;
  std::map<Key, int64_t> constants_;
};

}  // namespace ferrule::bytecode
