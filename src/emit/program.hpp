// A static model after scheduling: tensors, and the kernel calls between them, in order.
// The memory plan and the graph are made from it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/formats/metadata.hpp"
#include "support/array.hpp"

namespace ferrule {

struct Program {
  using TensorId = int;

  /// An input, a weight, or the output of exactly one call.
  struct Tensor {
    DType dtype = DType::F32;
    Extents shape;
    std::optional<Array> weight;  ///< Already in the layout that its kernels read.
    DLDeviceType device = kDLCPU;
  };

  struct Kernel {
    std::string symbol;                   ///< A C identifier, unique in the program.
    uint64_t flops = 0;                   ///< Of one call.
    uint64_t shared_workspace_bytes = 0;  ///< Scratch memory that a call takes once.
    uint64_t thread_workspace_bytes = 0;  ///< Scratch memory that it takes on each thread.
    /// A number above that depends on free sizes is zero. These terms then give `flops`.
    std::vector<formats::Metadata::Term> flop_terms;
    bool is_on_gpu = false;  ///< Then so are its arguments and its scratch memory.

    formats::Metadata::Kernel metadata() const {
      return {symbol,
              {.flops = flops,
               .shared_workspace_bytes = shared_workspace_bytes,
               .thread_workspace_bytes = thread_workspace_bytes},
              flop_terms,
              is_on_gpu};
    }
  };

  /// Permission to put an output in an input's memory, if nothing reads that input later.
  /// The two have the same size in bytes.
  struct InPlace {
    int input = 0;   ///< A position in Call::inputs.
    int output = 0;  ///< A position in Call::outputs.

    bool operator==(const InPlace&) const = default;
  };

  struct Call {
    /// A position in `kernels`. Without one the call has one input and one output, and is a copy if
    /// they are on different devices. Otherwise it is a reshape: they share storage, and nothing
    /// runs.
    std::optional<int> kernel;
    std::vector<TensorId> inputs;
    std::vector<TensorId> outputs;
    std::vector<InPlace> in_place;
    std::vector<std::string> sources;  ///< The names of the source model's nodes that it computes.
  };

  struct Port {
    std::string name;
    TensorId tensor = 0;
  };

  std::vector<Tensor> tensors;
  std::vector<Kernel> kernels;
  std::vector<Call> calls;
  std::vector<Port> inputs;
  /// An output may be an input, a weight, a reshape of one, or the same tensor as another output.
  std::vector<Port> outputs;

  bool is_reshape(const Call& call) const {
    return !call.kernel &&
           tensors.at(call.inputs.at(0)).device == tensors.at(call.outputs.at(0)).device;
  }
};

}  // namespace ferrule
