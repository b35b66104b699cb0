#include "runtime/core/signature.hpp"

#include <algorithm>

#include "runtime/core/tensor.hpp"
#include "runtime/formats/message.hpp"

namespace ferrule::runtime {
namespace {

constexpr size_t kMaxListedNames = 16;

static_assert(FERRULE_FREE == formats::kFreeExtent);
static_assert(FERRULE_SEQUENCE == static_cast<int>(Port::Container::Sequence) &&
              FERRULE_OPTIONAL == static_cast<int>(Port::Container::Optional) &&
              FERRULE_OPTIONAL_SEQUENCE == static_cast<int>(Port::Container::OptionalSequence));

}  // namespace

std::string Signature::Selection::to_text() const {
  std::string names;
  for (size_t i = 0; i < std::min(positions.size(), kMaxListedNames); ++i) {
    names += text(i == 0 ? " (" : ", ", "'", ports[positions[i]].name, "'");
  }
  return text(verb, " ", counted(positions.size(), noun), names,
              positions.size() > kMaxListedNames ? ", ..." : "", positions.empty() ? "" : ")");
}

Signature::Signature(std::vector<Port> inputs, std::vector<Port> outputs,
                     const std::map<std::string, std::string>& state, Gpu* gpu, const char* owner)
    : owner_(owner), gpu_(gpu), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {
  for (const Port& port : inputs_) input_infos_.push_back(describe(port));
  for (const Port& port : outputs_) output_infos_.push_back(describe(port));
  number_sizes();
  pair_state(state);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    input_positions_.emplace(input_infos_[i].name, i);
    model_inputs_.positions.push_back(i);
    if (input_infos_[i].state == nullptr) instance_inputs_.positions.push_back(i);
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    model_outputs_.positions.push_back(i);
    if (output_infos_[i].state == nullptr) instance_outputs_.positions.push_back(i);
  }
}

std::optional<size_t> Signature::find_input(std::string_view name) const {
  const auto found = input_positions_.find(name);
  return found == input_positions_.end() ? std::nullopt : std::optional(found->second);
}

FerruleTensorInfo Signature::describe(const Port& port) {
  const std::vector<int64_t>& shape = port.type.shape;
  std::vector<const char*>& names = dim_names_.emplace_back();
  for (size_t axis = 0; axis < shape.size(); ++axis) names.push_back(port.size_name(axis).c_str());
  return {port.name.c_str(),
          public_dtype(port.type.dtype),
          port.has_rank ? static_cast<int32_t>(shape.size()) : FERRULE_FREE,
          shape.data(),
          names.data(),
          static_cast<FerruleContainer>(port.container),
          nullptr,
          port.is_assigned ? 1 : 0};
}

void Signature::number_sizes() {
  std::unordered_map<std::string_view, size_t> numbers;
  for (const Port& port : inputs_) {
    auto& sizes = sizes_.emplace_back(port.type.shape.size());
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const std::string& name = port.size_name(axis);
      if (!name.empty()) sizes[axis] = numbers.emplace(name, numbers.size()).first->second;
    }
  }
  size_count_ = numbers.size();
}

void Signature::pair_state(const std::map<std::string, std::string>& state) {
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const auto pair = state.find(inputs_[input].name);
    if (pair == state.end()) continue;
    const size_t output = std::ranges::find(outputs_, pair->second, &Port::name) - outputs_.begin();
    if (output == outputs_.size()) {
      refuse("state '", pair->first, "' comes from '", pair->second, "', which is not an output");
    }
    if (output_infos_[output].state != nullptr)
      refuse("output '", pair->second, "' is state twice");
    state_.positions.push_back(input);
    state_sources_.push_back(output);
    input_infos_[input].state = output_infos_[output].name;
    output_infos_[output].state = input_infos_[input].name;
  }
  if (state_sources_.size() != state.size()) refuse("the state names something that is no input");
}

}  // namespace ferrule::runtime
