#include "runtime/model/instance.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/core/fork.hpp"
#include "runtime/core/list.hpp"

namespace ferrule::runtime {
namespace {

/// Whether a tensor has free extents and all are 0, as they are when it is read before any run. It
/// then holds nothing, and setting it again is a way back to the start.
bool is_unsized(const DLTensor& value, const Port& port) {
  if (is_list(value) || port.is_static() || !port.has_rank) return false;
  return std::ranges::equal(shape_of(value), port.type.shape, [](int64_t extent, int64_t declared) {
    return declared != formats::kFreeExtent || extent == 0;
  });
}

bool is_empty(const DLTensor& value) {
  return !is_list(value) && std::ranges::count(shape_of(value), 0) > 0;
}

bool stayed_empty(const DLTensor& before, const DLTensor& after, const Port& port) {
  return std::ranges::count(port.type.shape, 0) == 0 && is_empty(before) && is_empty(after);
}

}  // namespace

bool Instance::has_empty_input(const Binding& binding) const {
  return std::ranges::any_of(signature_.instance_inputs().positions, [&](size_t position) {
    return binding.has_input(position) && is_empty(binding.input(position));
  });
}

Instance::Instance(std::shared_ptr<const Model> model)
    : model_(std::move(model)),
      signature_(model_->signature()),
      state_(signature_.state_sources().size()),
      generation_(fork_generation()) {}

std::unique_lock<std::recursive_mutex> Instance::take_turn() {
  // The thread whose turn it was at a fork does not exist in the child.
  if (const auto lock = lock_process(); generation_ != fork_generation()) {
    std::construct_at(&mutex_);
    generation_ = fork_generation();
  }
  return std::unique_lock(mutex_);
}

void Instance::await_state() const {
  if (state_ready_) state_ready_->await();
}

/// fork waits for the lock, so a child finds all of the old state or all of the new.
void Instance::commit(State next) {
  Gpu* gpu = signature_.gpu();
  std::unique_ptr<GpuEvent> ready;
  if (gpu != nullptr && gpu->stream() != nullptr) ready = gpu->record();
  const auto lock = lock_process();
  state_.swap(next);
  state_ready_.swap(ready);
}

[[gnu::cold]] OwnedTensor Instance::initial_value(size_t input, const Binding& binding) const {
  const Port& port = signature_.inputs()[input];
  if (port.container != Port::Container::None) return make_list({});
  const formats::TensorType type = binding.least_type(input);
  const std::string subject = text("state '", port.name, "'");
  type.verify(subject);
  if (const uint64_t limit = model_->executor().max_memory_bytes(); type.bytes() > limit) {
    refuse(subject, " is ", type.to_text(), ", which is over the memory limit of ", limit,
           " bytes");
  }
  OwnedTensor zeros = allocate_tensor(type);
  std::memset(zeros->dl_tensor.data, 0, type.bytes());
  return zeros;
}

void Instance::run(const Arguments& inputs, std::span<DLManagedTensor*> results) {
  const auto turn = take_turn();
  const auto binding = model_->borrow_binding();
  binding->bind_all(signature_.instance_inputs(), inputs);
  check_room(signature_.instance_outputs(), results.size());

  await_state();
  binding->keep_state();
  // A run that is within another, or was cut off by a fork, shares the state with it.
  if (std::ranges::all_of(state_, [](const auto& value) { return value.use_count() <= 1; }))
    binding->lend_state();

  // What has a value comes first, since it may give a size to what has none.
  const std::span<const size_t> positions = signature_.state().positions;
  const State current = state_;
  for (size_t i = 0; i < positions.size(); ++i) {
    if (current[i]) binding->bind_state(positions[i], current[i]->dl_tensor);
  }
  std::vector<OwnedTensor> initial;
  for (const size_t position : positions) {
    if (binding->has_input(position)) continue;
    initial.push_back(initial_value(position, *binding));
    binding->bind_state(position, initial.back()->dl_tensor);
  }
  model_->executor().run(*binding, nullptr);

  const std::span<const size_t> sources = signature_.state_sources();
  State next(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    next[i] = binding->take_result(sources[i]);
    // A size that nothing gave was taken for a cache's length, but may have been a batch.
    const Port& port = signature_.inputs()[positions[i]];
    if (!current[i] && stayed_empty(binding->input(positions[i]), next[i]->dl_tensor, port) &&
        !has_empty_input(*binding)) {
      refuse("state '", port.name, "' has the shape ", port.shape_text(),
             ", with a size that no input gives and that does not grow from 0; set the state "
             "before the first run, or compile with its shape");
    }
  }
  commit(std::move(next));
  binding->hand_over(signature_.instance_outputs(), results);
}

[[gnu::cold]] void Instance::get_state(std::span<DLManagedTensor*> values) {
  check_room(signature_.state(), values.size());
  const auto turn = take_turn();
  await_state();
  const auto nothing_bound = model_->borrow_binding();
  std::vector<OwnedTensor> copies;
  for (size_t i = 0; i < values.size(); ++i) {
    copies.push_back(state_[i] ? copy_value(state_[i]->dl_tensor, true)
                               : initial_value(signature_.state().positions[i], *nothing_bound));
  }
  for (size_t i = 0; i < values.size(); ++i) values[i] = copies[i].release();
}

[[gnu::cold]] void Instance::set_state(const Arguments& values) {
  const auto binding = model_->borrow_binding();
  binding->bind_each(signature_.state(), values);
  const auto turn = take_turn();
  await_state();
  State next = state_;
  for (size_t i = 0; i < next.size(); ++i) {
    const size_t position = signature_.state().positions[i];
    if (!binding->has_input(position)) continue;
    const DLTensor& value = binding->input(position);
    next[i] = is_unsized(value, signature_.inputs()[position]) ? nullptr : copy_value(value, false);
  }
  commit(std::move(next));
}

[[gnu::cold]] void Instance::reset() {
  const auto turn = take_turn();
  commit(State(state_.size()));
}

}  // namespace ferrule::runtime
