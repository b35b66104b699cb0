// A model's inputs and outputs, the free sizes that they share, and which of them are its state.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ferrule/runtime.h"
#include "runtime/formats/metadata.hpp"

namespace ferrule::runtime {

using formats::Port;

class Gpu;

/// Immutable, so threads may share it.
class Signature {
 public:
  /// The inputs or the outputs that one kind of call deals in, and the words for them.
  struct Selection {
    const char* owner;  ///< Such as "the model".
    const char* verb;   ///< Such as "takes".
    const char* noun;   ///< Such as "input".
    std::span<const Port> ports;
    std::vector<size_t> positions;  ///< In `ports`, ascending.

    /// Such as "takes 2 inputs ('a', 'b')".
    std::string to_text() const;
  };

  /// `state` gives, for the name of an input, the name of the output that replaces it.
  Signature(std::vector<Port> inputs, std::vector<Port> outputs,
            const std::map<std::string, std::string>& state, Gpu* gpu = nullptr,
            const char* owner = "the model");
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;
  ~Signature() = default;

  std::span<const Port> inputs() const { return inputs_; }
  std::span<const Port> outputs() const { return outputs_; }
  std::optional<size_t> find_input(std::string_view name) const;
  /// Where its tensors may be, other than on the host. Null if nowhere.
  Gpu* gpu() const { return gpu_; }
  /// What messages call the whole.
  const char* owner() const { return owner_; }

  /// The same, for the C API.
  std::span<const FerruleTensorInfo> input_infos() const { return input_infos_; }
  std::span<const FerruleTensorInfo> output_infos() const { return output_infos_; }

  /// The inputs' free sizes that have names are numbered from 0.
  size_t size_count() const { return size_count_; }
  std::optional<size_t> size_at(size_t input, size_t axis) const { return sizes_[input][axis]; }

  const Selection& model_inputs() const { return model_inputs_; }
  const Selection& model_outputs() const { return model_outputs_; }
  const Selection& instance_inputs() const { return instance_inputs_; }
  const Selection& instance_outputs() const { return instance_outputs_; }
  /// The inputs that an instance keeps.
  const Selection& state() const { return state_; }
  /// For each of those, the position of the output that replaces it.
  std::span<const size_t> state_sources() const { return state_sources_; }

 private:
  FerruleTensorInfo describe(const Port& port);
  void number_sizes();
  void pair_state(const std::map<std::string, std::string>& state);

  const char* owner_;
  Gpu* gpu_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<FerruleTensorInfo> input_infos_;
  std::vector<FerruleTensorInfo> output_infos_;
  std::vector<std::vector<const char*>> dim_names_;  ///< What the infos point to.
  std::unordered_map<std::string_view, size_t> input_positions_;
  std::vector<std::vector<std::optional<size_t>>> sizes_;
  size_t size_count_ = 0;
  Selection model_inputs_{owner_, "takes", "input", inputs_};
  Selection model_outputs_{owner_, "gives", "output", outputs_};
  Selection instance_inputs_{"the instance", "takes", "input", inputs_};
  Selection instance_outputs_{"the instance", "gives", "output", outputs_};
  Selection state_{"the instance", "keeps", "state", inputs_};
  std::vector<size_t> state_sources_;
};

}  // namespace ferrule::runtime
