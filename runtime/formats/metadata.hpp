// What a compiled model says about itself that a graph has no place for: the names of its results,
// the cost of its kernels, and the source nodes behind each call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/formats/tensor_type.hpp"

namespace ferrule::formats {

/// An extent that is known only at run time.
constexpr int64_t kFreeExtent = -1;

/// The function of the bytecode that runs a model with caches, in place of `main`.
constexpr const char* kStepFunction = "step";

/// An input or an output of a model.
struct Port {
  /// In the virtual machine each of these is a list: an ADT with tag 0 and the fields (item, rest),
  /// or with tag 1 and none. A sequence has its last tensor first, and an optional has at most one
  /// item.
  enum class Container : uint8_t { None, Sequence, Optional, OptionalSequence };

  std::string name;
  TensorType type;  ///< Of the tensor, or of each in the container. Extents may be kFreeExtent.
  /// For each axis, the name of its free size, or its formula in an output. A name is empty for a
  /// fixed extent, and where a container's tensors may differ. The list may be empty if all are.
  std::vector<std::string> size_names;
  bool has_rank = true;
  Container container = Container::None;
  bool is_assigned = false;  ///< A composite kernel updates this input in place.

  /// Whether it is one tensor, of a shape that is known beforehand.
  bool is_static() const;
  /// Empty unless the axis has a free size with a name.
  const std::string& size_name(size_t axis) const;
  /// Such as "[batch, 3, ?]", or "[...]" for any rank.
  std::string shape_text() const;
};

/// Such as "optional sequence". Empty for none.
std::string_view container_name(Port::Container container);

/// What each item of a container is.
inline Port::Container item_of(Port::Container container) {
  using enum Port::Container;
  return container == OptionalSequence ? Sequence : None;
}

inline bool is_optional(Port::Container container) {
  return container == Port::Container::Optional || container == Port::Container::OptionalSequence;
}

struct Metadata {
  /// Of one kernel call, or of one run.
  struct Cost {
    uint64_t flops = 0;
    uint64_t io_bytes = 0;
    uint64_t constant_bytes = 0;
    uint64_t shared_workspace_bytes = 0;  ///< Scratch memory taken once.
    uint64_t thread_workspace_bytes = 0;  ///< Scratch memory taken on each thread.
  };

  /// A coefficient times some extents of a kernel's arguments.
  struct Term {
    struct Extent {
      size_t argument = 0;
      size_t axis = 0;
    };
    int64_t coefficient = 1;
    std::vector<Extent> extents;
  };

  struct Kernel {
    std::string symbol;
    Cost cost;                     ///< Zero for what depends on free sizes.
    std::vector<Term> flop_terms;  ///< Their sum is the arithmetic, where that does.
    bool is_on_gpu = false;        ///< Then so are its arguments and its scratch memory.
  };

  struct Call {
    size_t node = 0;    ///< A position in Graph::nodes, or in the code of `main` or `step`.
    size_t kernel = 0;  ///< A position in `kernels`.
    std::vector<std::string> sources;
  };

  /// A late-bound constant of the bytecode, in the artifact's weights section.
  struct Weight {
    std::string name;
    TensorType type;
    uint64_t offset = 0;
  };

  /// A state whose output is its input followed by more. Both are given by their positions.
  struct Cache {
    size_t input = 0;
    size_t output = 0;
    size_t axis = 0;
  };

  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Cost cost;
  uint64_t arena_bytes = 0;
  uint64_t peak_live_bytes = 0;
  std::vector<Kernel> kernels;
  std::vector<Call> calls;
  /// The inputs that an instance keeps, and the outputs that replace them, by name.
  std::map<std::string, std::string> state;
  bool is_bytecode = false;  ///< The virtual machine runs the model, and not the graph executor.
  std::vector<Weight> weights;
  /// It is a composite kernel: one function of the inputs and then the outputs, with no executor.
  bool is_kernel = false;
  std::vector<Cache> caches;
  /// DLPack's number for the GPU that some kernels run on, or for the CPU if none does.
  int device_type = kDLCPU;
  int device_architecture = 0;  ///< For CUDA, the oldest that can run them, such as 80.
  // That GPU's share of `arena_bytes` and of the cost's `constant_bytes`.
  uint64_t device_arena_bytes = 0;
  uint64_t device_constant_bytes = 0;
};

Metadata read_metadata(std::string_view json);
std::string write_metadata(const Metadata& metadata);

}  // namespace ferrule::formats
