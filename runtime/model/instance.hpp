// A model with state: some of its outputs become inputs of its next run.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/core/gpu.hpp"
#include "runtime/model/model.hpp"

namespace ferrule::runtime {

/// Threads that share an instance take turns, and so do their streams on a GPU. A call that fails
/// leaves the state as it was.
class Instance {
 public:
  explicit Instance(std::shared_ptr<const Model> model);

  /// Takes the inputs and gives the outputs that are not state.
  void run(const Arguments& inputs, std::span<DLManagedTensor*> results);

  /// Fills `values` with copies on the host, which the caller owns.
  void get_state(std::span<DLManagedTensor*> values);
  /// Copies the values that are given, and leaves the rest of the state alone.
  void set_state(const Arguments& values);
  void reset();

 private:
  /// A value for each of Signature::state(), or null for the one that it starts with.
  using State = std::vector<std::shared_ptr<const DLManagedTensor>>;

  std::unique_lock<std::recursive_mutex> take_turn();
  void await_state() const;
  void commit(State next);
  bool has_empty_input(const Binding& binding) const;
  OwnedTensor initial_value(size_t input, const Binding& binding) const;

  std::shared_ptr<const Model> model_;
  const Signature& signature_;
  State state_;
  std::unique_ptr<GpuEvent> state_ready_;  ///< Null unless a stream may still be making it.
  std::recursive_mutex mutex_;  ///< Options::should_stop may use the instance in mid-run.
  uint64_t generation_;         ///< Of the process in which the mutex was made.
};

}  // namespace ferrule::runtime
