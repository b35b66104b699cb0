#include "tools/ferrule/firmware/memory_image.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "runtime/formats/message.hpp"
#include "runtime/formats/mistakes.hpp"

namespace ferrule::cli {
namespace {

constexpr uint64_t kGuardBytes = 1024;
constexpr uint64_t kArenaAlignment = 16;

void require_type(const Manifest::Port& input, const DLTensor& tensor) {
  const std::span<const int64_t> shape(tensor.shape, tensor.ndim);
  if (!formats::same_dtype(tensor.dtype, input.type.dtype)) {
    refuse("input '", input.name, "' has type ", formats::dtype_name(tensor.dtype),
           ", but the model takes ", formats::dtype_name(input.type.dtype),
           formats::cure_for_dtype(tensor.dtype, input.type.dtype));
  }
  if (!std::ranges::equal(shape, input.type.shape)) {
    refuse("input '", input.name, "' has shape ", list_text(shape), ", but the model takes ",
           list_text(input.type.shape), formats::cure_for_shape(shape, input.type.shape));
  }
}

void copy_in_row_major_order(const DLTensor& tensor, size_t width, std::span<std::byte> into) {
  const auto* const data = static_cast<const std::byte*>(tensor.data);
  for (size_t element = 0; element < into.size() / width; ++element) {
    size_t position = tensor.strides == nullptr ? element : 0;
    size_t rest = element;
    for (int axis = tensor.ndim - 1; tensor.strides != nullptr && axis >= 0; --axis) {
      position += rest % tensor.shape[axis] * tensor.strides[axis];
      rest /= tensor.shape[axis];
    }
    std::copy_n(data + position * width, width, &into[element * width]);
  }
}

}  // namespace

MemoryImage::MemoryImage(const Manifest& manifest) : inputs_(manifest.inputs), bytes_(kGuardBytes) {
  for (const Manifest::Port& port : manifest.inputs)
    add(text("input '", port.name, "'"), port.type.bytes(), port.type.element_bytes());
  for (const Manifest::Port& port : manifest.outputs)
    add(text("output '", port.name, "'"), port.type.bytes(), port.type.element_bytes());
  add("the arena", manifest.arena_bytes, kArenaAlignment);
}

void MemoryImage::add(std::string label, uint64_t bytes, uint64_t alignment) {
  const uint64_t offset = (bytes_ + kAlignment - 1) / kAlignment * kAlignment + alignment;
  buffers_.push_back({std::move(label), offset, bytes});
  bytes_ = offset + bytes + kGuardBytes;
}

std::vector<std::byte> MemoryImage::fill(const std::map<std::string, DLTensor>& inputs) const {
  std::vector<std::byte> memory(bytes_);
  std::ranges::generate(memory, [junk = std::mt19937()]() mutable { return std::byte(junk()); });
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const DLTensor& tensor = inputs.at(inputs_[i].name);
    require_type(inputs_[i], tensor);
    copy_in_row_major_order(tensor, inputs_[i].type.element_bytes(),
                            std::span(memory).subspan(buffers_[i].offset, buffers_[i].bytes));
  }
  return memory;
}

void MemoryImage::check(std::span<const std::byte> before, std::span<const std::byte> after) const {
  if (after.size() != before.size()) refuse("the firmware's memory came back cut short");
  const auto first_change = [&](uint64_t begin, uint64_t bytes) -> std::optional<uint64_t> {
    const auto old = before.subspan(begin, bytes);
    const auto found = std::ranges::mismatch(old, after.subspan(begin, bytes)).in1;
    return found == old.end() ? std::nullopt : std::optional(begin + (found - old.begin()));
  };
  // Each buffer answers for the nearer half of the guard between it and the next.
  uint64_t begin = 0;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const auto& [label, offset, bytes] = buffers_[i];
    const uint64_t end = i + 1 == buffers_.size() ? bytes_ : offset + bytes + kGuardBytes / 2;
    if (const auto at = i < inputs_.size() ? first_change(offset, bytes) : std::nullopt)
      refuse("the firmware changed byte ", *at - offset, " of ", label);
    for (const auto at : {first_change(begin, offset - begin),
                          first_change(offset + bytes, end - offset - bytes)}) {
      if (!at) continue;
      refuse("the firmware wrote outside ", label, ", at offset ",
             static_cast<int64_t>(*at - offset), " of its ", counted(bytes, "byte"));
    }
    begin = end;
  }
}

std::span<const std::byte> MemoryImage::output(size_t index,
                                               std::span<const std::byte> memory) const {
  const Buffer& buffer = buffers_.at(inputs_.size() + index);
  return memory.subspan(buffer.offset, buffer.bytes);
}

}  // namespace ferrule::cli
