// An executable bound to its kernels and devices, with its code in the form that is interpreted.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/core/gpu.hpp"
#include "runtime/core/packed.hpp"
#include "runtime/formats/executable.hpp"
#include "runtime/formats/metadata.hpp"
#include "runtime/vm/value.hpp"

namespace ferrule::runtime::vm {

/// Where a program's kernels come from, and what they need. They must outlive the program.
struct Kernels {
  /// Null if there is none of that name.
  std::function<PackedFunction(const std::string& name)> find;
  size_t alignment = 1;  ///< What they assume of a tensor, if more than its elements need.
  // The scratch memory to set aside. They may take more.
  uint64_t shared_workspace_bytes = 0;
  uint64_t thread_workspace_bytes = 0;
  /// Says which of them run on a GPU. If it is null, the program can have none.
  const formats::Metadata* metadata = nullptr;
  DLDevice chosen_gpu{};  ///< As choose_gpu() takes it.
};

/// An instruction, with its fields sorted by kind. Each kind keeps the order of the opcode table.
struct Operation {
  formats::Opcode opcode{};
  bool is_tail_call = false;  ///< The function does nothing with the result but return it.
  DLDataType dtype{};
  uint32_t result = 0;
  std::array<uint32_t, 3> sources{};
  std::array<int64_t, 2> numbers{};  ///< Indexes, jumps and the like.
  uint64_t bytes = 0;                ///< Of `dtype` by the extents in `list`.
  Object* literal = nullptr;         ///< What a constant's load loads.
  std::vector<int64_t> list;
};

/// Immutable once made, so threads may share it.
struct Program {
  /// Refuses an executable that is not valid, has late-bound constants still to be bound, or needs
  /// a kernel or a device that is missing. A constant that has an owner and is aligned to 64 bytes,
  /// and as the kernels assume, is used where it is and never read here. Any other is copied,
  /// and those of a GPU are uploaded.
  Program(const formats::Executable& executable, const Kernels& library);

  struct Function {
    std::string name;
    std::vector<std::string> parameters;
    std::vector<DLDevice> parameter_devices;
    size_t registers = 0;
    std::vector<Operation> code;
  };

  struct Kernel {
    std::string name;
    PackedFunction function = nullptr;
    bool is_on_gpu = false;
    size_t alignment = 1;  ///< What it assumes of a tensor, if more than its elements need.
  };

  /// Refuses a name that no function has.
  size_t function_index(std::string_view name) const;

  uint64_t identity;  ///< Tells this program's closures from those of others.
  size_t alignment;
  uint64_t shared_workspace_bytes;
  uint64_t thread_workspace_bytes;
  std::vector<DLDevice> devices;
  DLDevice host{};
  Gpu* gpu = nullptr;  ///< Null unless one of the devices is a GPU.
  std::unique_ptr<GpuSession> session;
  std::vector<Kernel> kernels;
  std::vector<Value> literals;  ///< Keeps those of the operations alive.
  std::vector<Function> functions;
};

}  // namespace ferrule::runtime::vm
