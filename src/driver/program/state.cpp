#include "driver/program/state.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/sizes.hpp"
#include "support/overloaded.hpp"

namespace ferrule::program {

Value State::add_value(std::optional<TensorType> type) {
  if (scopes.empty()) fail("a value can be made only while a function is being defined");
  slots.push_back({.type = std::move(type), .scope = scopes.back().number});
  return {this, static_cast<ValueId>(slots.size()) - 1};
}

State::Slot& State::slot_of(Value value) {
  if (value.state != this) fail("a value does not belong to this program");
  Slot& slot = slots.at(value.id);
  if (std::ranges::count(scopes, slot.scope, &Scope::number) == 0)
    fail("a value is used outside the function or the arm that made it");
  return slot;
}

ValueId State::use(Value value) {
  Slot& slot = slot_of(value);
  if (slot.inside) {
    Segment& segment = segments[*slot.inside];
    segment.graph.add_output("", {segment.graph, segment.nodes.at(value.id)});
    segment.outputs.push_back(value.id);
    slot.inside.reset();
  }
  return value.id;
}

Segment& State::open_segment() {
  if (scopes.empty()) fail("a value can be made only while a function is being defined");
  std::vector<Statement>& statements = scopes.back().block.statements;
  if (statements.empty() || !std::holds_alternative<Compute>(statements.back().kind)) {
    statements.push_back({Compute{segments.size()}});
    segments.push_back({root.nested()});
    segments.back().graph.set_sources({functions[scopes.back().function].name});
  }
  return segments[std::get<Compute>(statements.back().kind).segment];
}

ferrule::Value State::enter(Value value) {
  Slot& slot = slot_of(value);
  if (!slot.type) fail("a tensor operation has an operand of unknown type; give it one with as()");
  if (slot.device != 0) fail("a tensor operation has an operand that is not on the CPU");
  Segment& segment = open_segment();
  if (!segment.nodes.contains(value.id)) {
    if (slot.constant) {
      segment.nodes[value.id] = ferrule::constant(segment.graph, *slot.constant).id();
    } else {
      // A formula may mention sizes that this segment does not know.
      for (Sym& extent : slot.type->shape) {
        if (!extent.is_constant() && !is_size(extent)) extent = new_size(root, "size");
      }
      segment.inputs.push_back(use(value));
      const std::string name = fmt::format("{}:{}", segment.graph.sources().front(), value.id);
      segment.nodes[value.id] = segment.graph.add_input(name, *slot.type).id();
    }
  }
  return {segment.graph, segment.nodes[value.id]};
}

Value State::leave(ferrule::Value node) {
  const Value value = add_value(node.type());
  open_segment().nodes[value.id] = node.id();
  slots[value.id].inside = std::get<Compute>(scopes.back().block.statements.back().kind).segment;
  return value;
}

TensorType State::resolve(const Type& type, bool is_foreign) {
  TensorType result{dtype_named(type.dtype)};
  Extents least;
  for (const Extent& extent : type.shape) {
    result.shape.push_back(match(
        extent, [](int64_t number) { return Sym(number); },
        [&](const std::string& name) {
          return name.empty() || is_foreign ? new_size(root, "size") : Sym::size(name);
        }));
    least.push_back(result.shape.back().is_constant() ? result.shape.back().value() : 1);
  }
  element_count(least);
  return result;
}

int64_t State::device_number(DLDevice device) {
  const auto found = std::ranges::find_if(devices, [&](DLDevice other) {
    return other.device_type == device.device_type && other.device_id == device.device_id;
  });
  const int64_t number = found - devices.begin();
  if (found == devices.end()) devices.push_back(device);
  return number;
}

}  // namespace ferrule::program
