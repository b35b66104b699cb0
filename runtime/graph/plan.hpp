// A graph bound to its library and its weights: what to call, and where each argument lives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/core/gpu.hpp"
#include "runtime/core/library.hpp"
#include "runtime/core/memory.hpp"
#include "runtime/core/tensor.hpp"
#include "runtime/formats/model_files.hpp"

namespace ferrule::runtime {

/// Immutable once made, so threads may share it.
struct Plan {
  struct Place {
    enum class Kind : uint8_t { Arena, Weight, Input, Output };
    Kind kind = Kind::Arena;
    /// An offset in its device's arena, or a position in `weights`, `inputs` or `outputs`.
    uint64_t index = 0;
    DLDevice device = kHost;
  };

  struct Argument {
    formats::TensorType type;
    Place place;
  };

  struct Step {
    size_t node = 0;
    std::string name;
    std::string symbol;
    PackedFunction kernel = nullptr;  ///< Null to copy the first argument to the second.
    size_t first_argument = 0;
    size_t argument_count = 0;
    uint64_t flops = 0;      ///< Zero if it is not known.
    uint64_t bytes = 0;      ///< Of its arguments.
    bool is_on_gpu = false;  ///< Of a kernel.
  };

  /// Takes the GPU that the model needs, of a DLPack type. `chosen` is as choose_gpu() has it.
  void open_gpu(int device_type, int architecture, DLDevice chosen);

  std::vector<formats::Port> inputs;
  std::vector<formats::Port> outputs;
  std::vector<DLDevice> input_devices;  ///< Where the kernels need each.
  std::map<std::string, std::string> state;
  /// Where each output is when the last step is done. Most are in their own place already.
  std::vector<Place> results;
  std::vector<Step> steps;
  std::vector<Argument> arguments;
  std::vector<const void*> weights;
  std::vector<Memory> copied_weights;  ///< Those that were not aligned, as a params blob's are not.
  uint64_t arena_bytes = 0;
  size_t alignment = 1;  ///< What the kernels assume of a tensor, if more than its elements need.
  formats::Metadata::Cost cost;
  const char* subject = "the model";  ///< For messages.

  Gpu* gpu = nullptr;  ///< Null if all is on the host.
  std::unique_ptr<GpuSession> session;
  std::vector<GpuMemory> gpu_weights;
  uint64_t gpu_arena_bytes = 0;
};

/// The files hold a graph. The plan points into the library, but not into them.
Plan make_plan(const formats::ModelFiles& files, const Library& library, DLDevice chosen);

/// The same for any graph, with no weights: each of its arguments is an input.
Plan make_unbound_plan(const formats::ModelFiles& files, const formats::Graph& graph,
                       const Library& library, DLDevice chosen);

Plan make_kernel_plan(const formats::Metadata& metadata, const Library& library, DLDevice chosen);

}  // namespace ferrule::runtime
