// The Relay VM's executable: its devices, functions, constants and the names of its kernels.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/binary.hpp"
#include "runtime/formats/tensor_type.hpp"

namespace ferrule::formats {

enum class Opcode : uint8_t {
  Move,
  Ret,
  Invoke,
  InvokeClosure,
  InvokePacked,
  AllocTensor,
  AllocTensorReg,
  AllocADT,
  AllocClosure,
  GetField,
  If,
  LoadConst,
  Goto,
  GetTag,
  LoadConsti,
  Fatal,
  AllocStorage,
  ShapeOf,
  ReshapeTensor,
  DeviceCopy,
  KillRegister,
};

/// The fields are those of the latest layout, whichever the file has.
struct Instruction {
  Opcode opcode = Opcode::Fatal;
  std::vector<int64_t> fields;
};

struct Executable {
  struct Device {
    int32_t type = kDLCPU;  ///< DLPack's, or one that only TVM has.
    int32_t id = 0;
    std::string scope;
  };

  struct Constant {
    TensorType type;
    Bytes data;                         ///< It need not be aligned.
    std::shared_ptr<const void> owner;  ///< Keeps `data` alive.
    /// If set, the type and the data come from elsewhere, under this name.
    std::optional<std::string> late_bound;
    int64_t device = 0;
    /// Of a late-bound constant's data. If set, what is bound must match both it and `type`.
    std::optional<uint64_t> checksum;

    bool has_type() const { return !late_bound || checksum; }
  };

  struct Kernel {
    std::string name;
    std::map<std::string, std::string> attributes;
    bool is_listed = false;  ///< The file has an entry for its attributes, even if there are none.
  };

  struct Function {
    std::string name;
    int64_t registers = 0;
    std::vector<std::string> parameters;
    std::vector<int64_t> parameter_devices;
    std::vector<Instruction> code;
  };

  std::string version = "0.19.0";
  std::vector<Device> devices{1};
  int32_t host_device = 0;
  std::vector<Constant> constants;
  std::vector<Kernel> kernels;
  std::vector<Function> functions;  ///< By index.

  // What else it takes to write a file back as it was read.

  /// Which of the format's later additions the file has.
  struct Layout {
    bool device_scopes = true;
    bool constant_devices = true;  ///< LoadConst names a device.
    bool storage_shapes = true;    ///< AllocStorage has a rank and extents.
    bool checksums = true;         ///< Ferrule's record of the late-bound constants.
  };
  Layout layout;
  /// The indexes of the functions, in the order of their code. Empty for the order of `functions`.
  std::vector<size_t> code_order;

  std::optional<size_t> find_function(std::string_view name) const;
};

/// Whether the bytes start as a `code.ro` or a `.VMExecutable` file does.
bool is_executable(Bytes file);

/// Reads and verifies a `code.ro` or a `.VMExecutable` file of any release. The constants point
/// into `file`, and share `owner`.
Executable read_executable(Bytes file, const std::shared_ptr<const void>& owner = nullptr);

/// The bytes of a `code.ro` file.
std::vector<std::byte> write_executable(const Executable& executable);

/// The bytes of a `.VMExecutable` file.
std::vector<std::byte> wrap_executable(Bytes code);

/// Refuses an executable unless every register, index, jump and arity in it is valid, and no
/// function can run off its end.
void verify(const Executable& executable);

struct Statistics {
  size_t instructions = 0;
  size_t constant_bytes = 0;  ///< Of those that are not late-bound.
  size_t late_bound = 0;
  std::map<Opcode, size_t> opcodes;
};

Statistics statistics_of(const Executable& executable);

}  // namespace ferrule::formats
