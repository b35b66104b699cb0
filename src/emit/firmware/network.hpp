// A static model as layers, before any has loops or any tensor has a place. Everything in this
// folder starts from it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "passes/fuse.hpp"
#include "schedule/micro/layer.hpp"

namespace ferrule::firmware {

using TensorId = int;

struct Network {
  struct Tensor {
    DType dtype = DType::F32;
    Extents shape;
    bool is_port = false;  ///< Then it is the caller's, and otherwise in the arena.
    /// The layers that write it and that read it last. An input has no first.
    int first = -1;
    int last = -1;

    int64_t bytes() const { return element_count(shape) * size_of(dtype); }
  };

  /// An element q stands for `scale * (q - zero_point)`.
  struct Encoding {
    float scale = 1;
    int32_t zero_point = 0;
  };

  /// No two have one tensor.
  struct Port {
    std::string name;
    TensorId tensor = 0;
    Extents shape;  ///< The tensor's elements may have another.
    std::optional<Encoding> encoding;
  };

  struct Layer {
    micro::Layer definition;
    std::map<int, TensorId> tensors;  ///< By buffer, for all that are not weights.
    std::vector<std::string> sources;
    int64_t operations = 0;  ///< As the source model would count them.

    TensorId output() const { return tensors.at(definition.output); }
    std::vector<TensorId> inputs() const;
  };

  std::string name;
  std::string target;
  micro::Core core = micro::Core::Portable;
  std::vector<Tensor> tensors;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Layer> layers;
};

/// Lowers the groups of `fuse_layers`, and simplifies their arithmetic. A reshape is no layer.
Network make_network(const Graph& graph, const Fusion& fusion, micro::Core core);

}  // namespace ferrule::firmware
