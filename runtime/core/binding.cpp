#include "runtime/core/binding.hpp"

#include <algorithm>
#include <utility>

#include "runtime/core/list.hpp"
#include "runtime/core/transfer.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/formats/mistakes.hpp"

namespace ferrule::runtime {
namespace {

using formats::dtype_name;
using formats::kFreeExtent;
using Container = Port::Container;

/// What the compiler assumes of every tensor, and so of every free size.
constexpr uint64_t kMaxElements = uint64_t{1} << 36;

bool fits(std::span<const int64_t> shape, const Port& port) {
  if (!port.has_rank) return std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; });
  return std::ranges::equal(shape, port.type.shape, [](int64_t given, int64_t declared) {
    return declared == kFreeExtent ? given >= 0 : given == declared;
  });
}

/// Zeros are set aside, so that the strides of an empty tensor cannot overflow either.
bool is_too_large(std::span<const int64_t> shape) {
  uint64_t elements = 1;
  return std::ranges::any_of(shape, [&](int64_t extent) {
    return __builtin_mul_overflow(elements, std::max<int64_t>(extent, 1), &elements) ||
           elements > kMaxElements;
  });
}

std::string with_article(Container container) {
  return text(formats::is_optional(container) ? "an " : "a ", formats::container_name(container));
}

}  // namespace

[[gnu::cold]] std::string Binding::Subject::to_text() const {
  return text(item ? text("item ", *item, " of ") : "", noun, " '", port->name, "'");
}

[[gnu::cold]] std::string Binding::but(const Subject& subject) const {
  return text(", but ", signature_.owner(), subject.input ? " takes " : " gives ");
}

[[gnu::cold]] Binding::Binding(const Signature& signature)
    : signature_(signature),
      inputs_(signature.inputs().size()),
      results_(signature.outputs().size()),
      sizes_(signature.size_count()) {
  extents_.reserve(inputs_.size() + results_.size());
}

void Binding::recycle() {
  std::ranges::fill(inputs_, nullptr);
  outputs_ = {};
  is_state_lent_ = is_state_kept_ = has_gpu_input_ = false;
  for (OwnedTensor& result : results_) result.reset();
  forget_sizes();
}

void Binding::forget_sizes() {
  for (Size& size : sizes_) size.tensor = nullptr;
}

size_t Binding::position_of(const Selection& selection, const char* name) const {
  const std::optional<size_t> position = signature_.find_input(name);
  if (position && std::ranges::binary_search(selection.positions, *position)) return *position;
  if (position && &selection == &signature_.instance_inputs()) {
    refuse("'", name, "' is state, which the instance keeps; it ", selection.to_text());
  }
  refuse(selection.owner, " has no ", selection.noun, " '", name, "'; it ", selection.to_text());
}

void Binding::match(const Selection& selection, const Arguments& arguments) {
  const size_t count = arguments.tensors.size();
  if (arguments.names == nullptr && count != 0 && count != selection.positions.size()) {
    refuse(selection.owner, " ", selection.to_text(), ", but got ", count);
  }
  for (size_t i = 0; i < count; ++i) {
    if (arguments.names == nullptr) {
      inputs_[selection.positions[i]] = &arguments.tensors[i];
      continue;
    }
    const char* name = arguments.names[i];
    if (name == nullptr) refuse("the name of ", selection.noun, " ", i, " is null");
    const size_t position = position_of(selection, name);
    if (has_input(position)) refuse(selection.noun, " '", name, "' is given twice");
    inputs_[position] = &arguments.tensors[i];
  }
}

void Binding::bind_all(const Selection& selection, const Arguments& arguments) {
  match(selection, arguments);
  for (const size_t position : selection.positions) {
    const Port& port = selection.ports[position];
    if (!has_input(position) && !formats::is_optional(port.container)) {
      refuse("input '", port.name, "' is missing; ", selection.owner, " ", selection.to_text());
    }
    bind(position, selection.noun, has_input(position) ? input(position) : empty_list());
  }
  check_assigned();
}

void Binding::bind_each(const Selection& selection, const Arguments& arguments) {
  match(selection, arguments);
  for (const size_t position : selection.positions) {
    if (has_input(position)) bind(position, selection.noun, input(position));
    forget_sizes();
  }
}

void Binding::bind_state(size_t input, const DLTensor& value) {
  const bool had_gpu_input = has_gpu_input_;
  bind(input, signature_.state().noun, value);
  has_gpu_input_ = had_gpu_input;
}

void Binding::bind(size_t input, const char* noun, const DLTensor& value) {
  const Port& port = signature_.inputs()[input];
  check(value, port.container, {noun, &port, input});
  inputs_[input] = &value;
}

void Binding::check(const DLTensor& value, Container container, const Subject& subject) {
  if (!is_on_host(value)) check_device(value, subject);
  if (is_list(value) != (container != Container::None)) {
    refuse(subject.to_text(), is_list(value) ? " is a list" : " is a tensor", but(subject),
           is_list(value) ? "a tensor" : with_article(container));
  }
  if (value.ndim > 0 && value.shape == nullptr) refuse(subject.to_text(), " has a null shape");
  if (is_list(value)) return check_list(value, container, subject);
  check_tensor(value, subject);
}

void Binding::check_device(const DLTensor& value, const Subject& subject) const {
  if (signature_.gpu() == nullptr) {
    refuse(subject.to_text(), " is on a device of DLPack type ",
           static_cast<int>(value.device.device_type), ", but ", signature_.owner(),
           " runs on the CPU");
  }
  const DLDevice own = signature_.gpu()->device();
  if (!same_device(value.device, own)) {
    refuse(subject.to_text(), " is on ", device_text(value.device), ", but ", signature_.owner(),
           " runs on ", device_text(own),
           value.device.device_type == own.device_type ? "; load it for that device" : "");
  }
  if (is_list(value)) refuse(subject.to_text(), " is a list, whose handles must be on the host");
}

void Binding::admit(const DLTensor& tensor, const Subject& subject) {
  if (const char* problem = signature_.gpu()->admit(tensor))
    refuse(subject.to_text(), " ", problem);
  has_gpu_input_ |= subject.input.has_value();
}

void Binding::check_list(const DLTensor& list, Container container, Subject subject) {
  if (list.ndim != 1 || list.dtype.bits != 64 || list.shape[0] < 0 || !is_compact(list) ||
      (list.data == nullptr && list.shape[0] > 0)) {
    refuse(subject.to_text(), " must be a compact vector of 64-bit handles");
  }
  const auto items = items_of(list);
  if (formats::is_optional(container) && items.size() > 1) {
    refuse(subject.to_text(), " has ", items.size(), " items, but an optional has one or none");
  }
  for (size_t i = 0; i < items.size(); ++i) {
    if (container == Container::Sequence) subject.item = i;
    if (items[i] == nullptr) refuse(subject.to_text(), " is null");
    check(*items[i], formats::item_of(container), subject);
  }
}

void Binding::check_tensor(const DLTensor& tensor, const Subject& subject) {
  const Port& port = *subject.port;
  if (port.type.dtype.bits == 0) {  // FERRULE_ANY_DTYPE
    if (!formats::parse_dtype(dtype_name(tensor.dtype))) {
      refuse(subject.to_text(), " has an unknown element type");
    }
  } else if (!formats::same_dtype(tensor.dtype, port.type.dtype)) {
    refuse(subject.to_text(), " has type ", dtype_name(tensor.dtype), but(subject),
           dtype_name(port.type.dtype),
           subject.input ? formats::cure_for_dtype(tensor.dtype, port.type.dtype) : "");
  }
  if (tensor.ndim < 0 || tensor.ndim > formats::kMaxRank) {
    refuse(subject.to_text(), " has ", tensor.ndim, " dimensions", but(subject), port.shape_text());
  }
  const std::span<const int64_t> shape = shape_of(tensor);
  if (!fits(shape, port)) {
    refuse(subject.to_text(), " has shape ", list_text(shape), but(subject), port.shape_text(),
           subject.input ? formats::cure_for_shape(shape, port.type.shape) : "");
  }
  if (!port.is_static()) {
    if (is_too_large(shape)) {
      refuse(subject.to_text(), " has shape ", list_text(shape), ", which is over the limit of ",
             kMaxElements, " elements");
    }
    if (subject.input && port.has_rank) learn_sizes(tensor, subject);
  }
  if (tensor.data == nullptr && compact_bytes(tensor) > 0) {
    refuse(subject.to_text(), " has null data");
  }
  if (is_gpu(tensor.device)) admit(tensor, subject);
}

void Binding::learn_sizes(const DLTensor& tensor, const Subject& subject) {
  const std::span<const int64_t> shape = shape_of(tensor);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::optional<size_t> number = signature_.size_at(*subject.input, axis);
    if (!number) continue;
    Size& size = sizes_[*number];
    if (size.tensor == nullptr) size = {shape[axis], &tensor, subject};
    if (size.value == shape[axis]) continue;
    if (size.tensor == &tensor && size.subject.port == subject.port) {
      refuse(subject.to_text(), " has shape ", list_text(shape), but(subject),
             subject.port->shape_text());
    }
    refuse("the dimension '", subject.port->size_name(axis), "' is ", size.value, " in ",
           size.subject.to_text(), ", of shape ", list_text(shape_of(*size.tensor)), ", but ",
           shape[axis], " in ", subject.to_text(), ", of shape ", list_text(shape));
  }
}

formats::TensorType Binding::least_type(size_t input) const {
  formats::TensorType type = signature_.inputs()[input].type;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    if (type.shape[axis] != kFreeExtent) continue;
    const std::optional<size_t> number = signature_.size_at(input, axis);
    type.shape[axis] = number && sizes_[*number].tensor != nullptr ? sizes_[*number].value : 0;
  }
  return type;
}

void Binding::bind_outputs(std::span<const DLTensor> tensors) {
  check_room(signature_.model_outputs(), tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Port& port = signature_.outputs()[i];
    const Subject subject{"output", &port};
    if (port.container != Container::None) {
      refuse(subject.to_text(), " is ", with_article(port.container),
             ", which cannot be written into a tensor");
    }
    check(tensors[i], port.container, subject);
    if (!is_compact(tensors[i])) refuse(subject.to_text(), " must be compact and row-major");
  }
  outputs_ = tensors;
  check_overlap();
}

void Binding::add_extents(const DLTensor& value, const Port& port, bool is_output) {
  if (!is_list(value)) {
    return extents_.push_back(
        {footprint(value), &port, is_output ? "output" : "input", is_output || port.is_assigned});
  }
  for (const DLTensor* item : items_of(value)) add_extents(*item, port, is_output);
}

void Binding::check_assigned() {
  bool any = false;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Port& port = signature_.inputs()[i];
    if (!port.is_assigned) continue;
    any = true;
    if (may_overlap_itself(input(i))) {
      refuse("input '", port.name, "' is assigned to, but its strides make its elements overlap");
    }
  }
  if (any) check_overlap();
}

void Binding::check_overlap() {
  extents_.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) add_extents(input(i), signature_.inputs()[i], false);
  for (size_t i = 0; i < outputs_.size(); ++i)
    add_extents(outputs_[i], signature_.outputs()[i], true);
  // This sorts them all, in a fraction of the code that sort() takes.
  std::ranges::partial_sort(extents_, extents_.end(), {}, [](const Extent& extent) {
    return std::pair(extent.range.buffer, extent.range.begin);
  });
  // Tensors that are only read may overlap. Until one that is written overlaps something, whatever
  // overlaps an earlier tensor overlaps the one that reaches furthest.
  const Extent* furthest = nullptr;
  for (const Extent& extent : extents_) {
    if (furthest != nullptr && furthest->range.buffer != extent.range.buffer) furthest = nullptr;
    if (furthest != nullptr && extent.range.begin < furthest->range.end &&
        (extent.is_written || furthest->is_written)) {
      const Extent& written = extent.is_written ? extent : *furthest;
      const Extent& other = extent.is_written ? *furthest : extent;
      refuse(written.noun, " '", written.port->name,
             written.port->is_assigned ? "' is assigned to, but overlaps " : "' overlaps ",
             other.noun, " '", other.port->name, "' in memory");
    }
    if (furthest == nullptr || extent.range.end > furthest->range.end) furthest = &extent;
  }
}

DLDevice Binding::device_for(size_t output, DLDevice home) const {
  if (!outputs_.empty() || (is_state_kept_ && signature_.output_infos()[output].state != nullptr))
    return home;
  return has_gpu_input_ ? signature_.gpu()->device() : kHost;
}

const DLTensor& Binding::output(size_t index, DLDevice home, GpuQueue* queue) {
  if (!outputs_.empty()) return outputs_[index];
  OwnedTensor& result = results_[index];
  if (!result)
    result = allocate_tensor(signature_.outputs()[index].type, device_for(index, home), queue);
  return result->dl_tensor;
}

void Binding::set_result(size_t index, OwnedTensor result, GpuQueue* queue) {
  const Port& port = signature_.outputs()[index];
  const DLTensor& value = result->dl_tensor;
  check(value, port.container, {"the bytecode's result", &port});
  if (outputs_.empty()) {
    results_[index] = std::move(result);
    return;
  }
  if (!std::ranges::equal(shape_of(outputs_[index]), shape_of(value))) {
    refuse("output '", port.name, "' has shape ", list_text(shape_of(outputs_[index])),
           ", but for these inputs the model gives ", list_text(shape_of(value)));
  }
  copy_tensor(value, outputs_[index], queue);
}

void Binding::hand_over(const Selection& selection, std::span<DLManagedTensor*> results) {
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = results_[selection.positions[i]].release();
}

void check_room(const Signature::Selection& selection, size_t count) {
  if (count != selection.positions.size()) {
    refuse(selection.owner, " ", selection.to_text(), ", but got room for ", count);
  }
}

}  // namespace ferrule::runtime
