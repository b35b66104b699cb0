#include "emit/memory_plan.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "emit/arena.hpp"
#include "runtime/formats/binary.hpp"
#include "runtime/formats/graph.hpp"

namespace ferrule {
namespace {

using TensorId = Program::TensorId;

constexpr int kNoBuffer = -1;

/// Tensors that take over each other's memory, through reshapes and updates in place, make a
/// buffer.
struct Buffers {
  /// Arguments come first, and the rest are ordered by their first call. Arguments and results last
  /// until `end`, which is after every call.
  std::vector<Lifetime> lifetimes;
  std::vector<DLDeviceType> devices;
  std::vector<int> of_tensor;
  int end = 0;

  bool is_in_arena(size_t buffer) const { return lifetimes[buffer].last < end; }
};

/// The last call that needs each tensor's contents, under its own shape or another.
std::vector<int> last_uses(const Program& program) {
  const int end = static_cast<int>(program.calls.size());
  std::vector<int> last(program.tensors.size());
  for (const Program::Port& output : program.outputs) last.at(output.tensor) = end;
  for (int index = end - 1; index >= 0; --index) {
    const Program::Call& call = program.calls[index];
    for (const TensorId output : call.outputs) last.at(output) = std::max(last.at(output), index);
    const int needed_until = program.is_reshape(call) ? last[call.outputs[0]] : index;
    for (const TensorId input : call.inputs)
      last.at(input) = std::max(last.at(input), needed_until);
  }
  return last;
}

/// The buffer of an input that an output of call `index` may write over, if there is one.
int reusable_buffer(const Program::Call& call, int index, int output, const Buffers& buffers) {
  const auto buffer_of = [&](int input) { return buffers.of_tensor[call.inputs.at(input)]; };
  const auto is_permitted = [&](int input) {
    return std::ranges::count(call.in_place, Program::InPlace{input, output}) > 0;
  };
  for (const Program::InPlace permission : call.in_place) {
    const int buffer = buffer_of(permission.input);
    if (permission.output != output || buffers.lifetimes[buffer].last != index) continue;
    bool safe = std::ranges::none_of(
        call.outputs, [&](TensorId other) { return buffers.of_tensor[other] == buffer; });
    // The kernel may also read the buffer through another operand, in any order.
    for (int input = 0; safe && input < std::ssize(call.inputs); ++input) {
      safe = buffer_of(input) != buffer || is_permitted(input);
    }
    if (safe) return buffer;
  }
  return kNoBuffer;
}

Buffers find_buffers(const Program& program) {
  Buffers buffers{.of_tensor = std::vector(program.tensors.size(), kNoBuffer),
                  .end = static_cast<int>(program.calls.size())};
  const auto define = [&](TensorId tensor, int buffer, int first, int last) {
    const auto bytes = static_cast<int64_t>(
        formats::align_up(byte_size(program.tensors.at(tensor)), formats::kArenaAlignment));
    if (buffer == kNoBuffer) {
      buffer = static_cast<int>(buffers.lifetimes.size());
      buffers.lifetimes.push_back({first, last, bytes});
      buffers.devices.push_back(program.tensors[tensor].device);
    }
    Lifetime& lifetime = buffers.lifetimes[buffer];
    FERRULE_ASSERT(buffers.of_tensor[tensor] == kNoBuffer && lifetime.bytes == bytes);
    lifetime.last = std::max(lifetime.last, last);
    buffers.of_tensor[tensor] = buffer;
  };

  for (const Program::Port& input : program.inputs) define(input.tensor, kNoBuffer, 0, buffers.end);
  for (const TensorId weight : used_weights(program)) define(weight, kNoBuffer, 0, buffers.end);
  const std::vector<int> last = last_uses(program);
  for (int index = 0; index < buffers.end; ++index) {
    const Program::Call& call = program.calls[index];
    for (const TensorId input : call.inputs) FERRULE_ASSERT(buffers.of_tensor[input] != kNoBuffer);
    for (int output = 0; output < std::ssize(call.outputs); ++output) {
      const int buffer = program.is_reshape(call) ? buffers.of_tensor[call.inputs[0]]
                                                  : reusable_buffer(call, index, output, buffers);
      define(call.outputs[output], buffer, index, last[call.outputs[output]]);
    }
  }
  for (const Program::Port& output : program.outputs) {
    FERRULE_ASSERT(buffers.of_tensor[output.tensor] != kNoBuffer);
  }
  return buffers;
}

struct Storages {
  std::vector<int> of_buffer;
  std::vector<int64_t> bytes;  ///< By id. Zero outside the arena.
};

/// A buffer in an arena takes the smallest free storage on its device that holds it, or else grows
/// the largest.
Storages assign_storages(const Buffers& buffers) {
  Storages storages;
  struct Pool {
    std::multimap<int, int> busy;      ///< By their last call.
    std::multimap<int64_t, int> idle;  ///< By their size.
  };
  std::map<DLDeviceType, Pool> pools;
  for (size_t buffer = 0; buffer < buffers.lifetimes.size(); ++buffer) {
    const Lifetime& lifetime = buffers.lifetimes[buffer];
    auto& [busy, idle] = pools[buffers.devices[buffer]];
    for (; !busy.empty() && busy.begin()->first < lifetime.first; busy.erase(busy.begin())) {
      idle.emplace(storages.bytes[busy.begin()->second], busy.begin()->second);
    }
    int id = static_cast<int>(storages.bytes.size());
    if (buffers.is_in_arena(buffer) && !idle.empty()) {
      const auto fit = idle.lower_bound(lifetime.bytes);
      id = idle.extract(fit == idle.end() ? std::prev(fit) : fit).mapped();
    } else {
      storages.bytes.push_back(0);
    }
    if (buffers.is_in_arena(buffer)) {
      storages.bytes[id] = std::max(storages.bytes[id], lifetime.bytes);
      busy.emplace(lifetime.last, id);
    }
    storages.of_buffer.push_back(id);
  }
  return storages;
}

/// Offsets for buffers that are too tangled to pack: each of their storages has room of its own.
std::vector<int64_t> side_by_side(const std::vector<size_t>& buffers, const Storages& storages) {
  std::map<int, int64_t> starts;  // By storage id.
  std::vector<int64_t> offsets;
  int64_t end = 0;
  for (const size_t buffer : buffers) {
    const auto [start, is_new] = starts.try_emplace(storages.of_buffer[buffer], end);
    if (is_new) end += storages.bytes[start->first];
    offsets.push_back(start->second);
  }
  return offsets;
}

}  // namespace

int64_t byte_size(const Program::Tensor& tensor) {
  return element_count(tensor.shape) * size_of(tensor.dtype);
}

std::vector<TensorId> used_weights(const Program& program) {
  std::vector<TensorId> weights;
  std::vector<bool> seen(program.tensors.size());
  const auto use = [&](TensorId tensor) {
    if (program.tensors.at(tensor).weight && !seen[tensor]) weights.push_back(tensor);
    seen[tensor] = true;
  };
  for (const Program::Call& call : program.calls) std::ranges::for_each(call.inputs, use);
  for (const Program::Port& output : program.outputs) use(output.tensor);
  return weights;
}

MemoryPlan plan_memory(const Program& program) {
  const Buffers buffers = find_buffers(program);
  const Storages storages = assign_storages(buffers);
  std::map<DLDeviceType, std::vector<size_t>> arenas;
  for (size_t buffer = 0; buffer < buffers.lifetimes.size(); ++buffer) {
    if (buffers.is_in_arena(buffer)) arenas[buffers.devices[buffer]].push_back(buffer);
  }

  MemoryPlan plan;
  std::vector<std::optional<int64_t>> offsets(buffers.lifetimes.size());
  for (const auto& [device, members] : arenas) {
    std::vector<Lifetime> blocks;
    for (const size_t buffer : members) blocks.push_back(buffers.lifetimes[buffer]);
    const std::optional<std::vector<int64_t>> packed = pack(blocks);
    const std::vector<int64_t> starts = packed ? *packed : side_by_side(members, storages);
    int64_t& size = plan.arenas[device];
    for (size_t i = 0; i < members.size(); ++i) {
      offsets[members[i]] = starts[i];
      size = std::max(size, starts[i] + blocks[i].bytes);
    }
    if (size > formats::kMaxArenaOffset) {
      fail("the model's tensors take {} bytes at once, but the limit is {}", size,
           formats::kMaxArenaOffset);
    }
    plan.arena_bytes += size;
    plan.peak_live_bytes += peak_bytes(blocks);
  }
  for (const int buffer : buffers.of_tensor) {
    plan.places.push_back(buffer == kNoBuffer
                              ? MemoryPlan::Place{}
                              : MemoryPlan::Place{storages.of_buffer[buffer], offsets[buffer]});
  }
  return plan;
}

}  // namespace ferrule
