// A graph executor with tensors of its own, which <ferrule/graph.h> describes.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/graph/executor.hpp"

namespace ferrule::runtime {

/// It serves one call at a time, and refuses any other meanwhile. Its own tensors are on the
/// devices where the kernels need them.
class GraphModule {
 public:
  using SharedTensor = std::shared_ptr<DLManagedTensor>;

  /// The graph need not be the files' own. It keeps no reference to either.
  GraphModule(const formats::ModelFiles& files, const formats::Graph& graph, int threads,
              DLDevice chosen);

  /// Of every argument of the graph.
  std::span<const FerruleTensorInfo> inputs() const { return signature_.input_infos(); }
  std::span<const FerruleTensorInfo> outputs() const { return signature_.output_infos(); }
  bool is_parameter(size_t input) const { return input < inputs_.size() && is_parameter_[input]; }
  bool is_linked(size_t input) const { return inputs_[input].is_linked; }

  void set_inputs(std::span<const size_t> indexes, std::span<const DLTensor> tensors);
  void load_params(std::span<const formats::Param> params);
  void share_params(GraphModule& other, std::span<const formats::Param> params);
  void use_as_input(size_t index, SharedTensor tensor);
  void use_as_output(size_t index, SharedTensor tensor);
  void run();
  OwnedTensor get_input(size_t index);
  OwnedTensor get_output(size_t index);

 private:
  struct Slot {
    SharedTensor tensor;     ///< Compact. A linked parameter's on the host has no deleter.
    bool is_linked = false;  ///< It is read-only.
    bool is_lent = false;    ///< It is the caller's, so setting the input does not write to it.
  };

  class Turn;

  const Port& input_port(size_t index) const;
  const Port& output_port(size_t index) const;
  void check(const DLTensor& tensor, const Port& port, const char* noun) const;
  OwnedTensor copy_for(size_t input, const DLTensor& tensor) const;
  void check_input(size_t index, const DLTensor& tensor) const;
  void copy_in(std::span<const size_t> indexes, std::span<const DLTensor> tensors);

  Library library_;
  GraphExecutor executor_;
  const Signature& signature_;
  Binding binding_;
  std::vector<Slot> inputs_;
  std::vector<SharedTensor> outputs_;
  std::vector<std::atomic<bool>> is_parameter_;
  std::vector<DLTensor> views_;  ///< Room for those of the inputs and then the outputs.
  std::atomic<bool> is_busy_{false};
};

}  // namespace ferrule::runtime
