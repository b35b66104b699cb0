// The values of one run, and the checks that keep a wrong argument away from a model's kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/core/gpu.hpp"
#include "runtime/core/signature.hpp"
#include "runtime/core/tensor.hpp"

namespace ferrule::runtime {

/// Inputs as the user gave them.
struct Arguments {
  const char* const* names = nullptr;  ///< Null if they are in order.
  std::span<const DLTensor> tensors;
};

/// Holds a tensor or a list for each input and output, in the signature's order. It is reused from
/// run to run, and then allocates nothing but results.
class Binding {
 public:
  using Selection = Signature::Selection;

  explicit Binding(const Signature& signature);

  /// Forgets the run, and frees the results that nobody took.
  void recycle();

  // Before the run.

  /// Checks the arguments and borrows them. None may be missing but an optional.
  void bind_all(const Selection& selection, const Arguments& arguments);
  /// The same, but any may be missing, and they need not agree with each other.
  void bind_each(const Selection& selection, const Arguments& arguments);
  void bind_state(size_t input, const DLTensor& value);
  /// Says that each state is the start of a DLManagedTensor which no other run is using, and will
  /// be replaced by its output. The executor may then append to a cache where it lies.
  void lend_state() { is_state_lent_ = true; }
  /// Says that the outputs that are state are for the next run, and may stay where they are made.
  void keep_state() { is_state_kept_ = true; }
  /// Borrows the caller's own outputs. The inputs are bound first.
  void bind_outputs(std::span<const DLTensor> tensors);

  bool has_input(size_t index) const { return inputs_[index] != nullptr; }
  /// An input's type, in which a free size is 0 unless what is bound so far gives its value.
  formats::TensorType least_type(size_t input) const;

  // For the executor, which either writes into an output or hands over one that it made.

  const DLTensor& input(size_t index) const { return *inputs_[index]; }
  bool is_state_lent() const { return is_state_lent_; }
  /// Where to hand over a result that is made on `home`. The user gets results on the host if every
  /// input was there, and otherwise on the GPU.
  DLDevice device_for(size_t output, DLDevice home) const;
  /// The caller's tensor or a new one, for an output of static shape. The queue is the run's.
  const DLTensor& output(size_t index, DLDevice home, GpuQueue* queue);
  /// Refuses a result that the signature, or the caller's tensor, has no place for.
  void set_result(size_t index, OwnedTensor result, GpuQueue* queue);

  // After the run.

  OwnedTensor take_result(size_t index) { return std::move(results_[index]); }
  /// Gives up the results of a selection, for which check_room() has found room.
  void hand_over(const Selection& selection, std::span<DLManagedTensor*> results);

 private:
  /// The value that a check is about.
  struct Subject {
    const char* noun = nullptr;
    const Port* port = nullptr;
    std::optional<size_t> input;  ///< Its position, unless it is an output.
    std::optional<size_t> item;   ///< Its position in a sequence.

    std::string to_text() const;
  };

  /// The first tensor that gave a free size its value.
  struct Size {
    int64_t value = 0;
    const DLTensor* tensor = nullptr;
    Subject subject;
  };

  struct Extent {
    AddressRange range;
    const Port* port;
    const char* noun;
    bool is_written;
  };

  /// Such as ", but the model takes ".
  std::string but(const Subject& subject) const;
  size_t position_of(const Selection& selection, const char* name) const;
  void match(const Selection& selection, const Arguments& arguments);
  void forget_sizes();
  void bind(size_t input, const char* noun, const DLTensor& value);
  void check(const DLTensor& value, Port::Container container, const Subject& subject);
  [[gnu::cold]] void check_device(const DLTensor& value, const Subject& subject) const;
  [[gnu::cold]] void admit(const DLTensor& tensor, const Subject& subject);
  void check_list(const DLTensor& list, Port::Container container, Subject subject);
  void check_tensor(const DLTensor& tensor, const Subject& subject);
  void learn_sizes(const DLTensor& tensor, const Subject& subject);
  void add_extents(const DLTensor& value, const Port& port, bool is_output);
  void check_assigned();
  void check_overlap();

  const Signature& signature_;
  std::vector<const DLTensor*> inputs_;
  std::span<const DLTensor> outputs_;  ///< The caller's own, if any.
  std::vector<OwnedTensor> results_;
  std::vector<Size> sizes_;
  std::vector<Extent> extents_;
  bool is_state_lent_ = false;
  bool is_state_kept_ = false;
  bool has_gpu_input_ = false;  ///< Other than an instance's state.
};

/// Refuses room for another number of results than the selection has.
void check_room(const Signature::Selection& selection, size_t count);

}  // namespace ferrule::runtime
