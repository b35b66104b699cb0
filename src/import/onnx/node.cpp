#include "import/onnx/node.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "graph/print.hpp"
#include "import/onnx/tensors.hpp"
#include "import/onnx/unknown.hpp"

namespace ferrule::onnx {

Node::Node(Context context, const NodeRecord& record, int64_t opset,
           std::vector<std::optional<Value>> inputs, BoundAttributes attributes)
    : context_(std::move(context)),
      record_(record),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      inputs_read_(inputs_.size()) {}

bool Node::wants_output(int position) const {
  return position < output_count() && !record_.outputs[position].empty();
}

bool Node::has_input(int position) const {
  return position < std::ssize(inputs_) && inputs_[position].has_value();
}

Value Node::any_input(int position) const {
  if (!has_input(position)) reject("input number {} is missing", position + 1);
  inputs_read_[position] = true;
  return *inputs_[position];
}

Value Node::input(int position) const {
  const Value x = any_input(position);
  if (x.type().container != Container::None)
    reject("'{}' must be a tensor, but is {}", record_.inputs[position], to_string(x.type()));
  if (!x.type().has_rank) {
    reject(
        "the rank of '{}' must be known at compile time; it comes from a sequence or an optional "
        "whose tensors differ in rank or have no declared shape",
        record_.inputs[position]);
  }
  return x;
}

Value Node::sequence_input(int position) const {
  const Value x = any_input(position);
  if (x.type().container != Container::Sequence)
    reject("'{}' must be a sequence, but is {}", record_.inputs[position], to_string(x.type()));
  return x;
}

std::vector<Value> Node::inputs() const {
  std::vector<Value> values{input(0)};
  for (int position = 1; position < std::ssize(inputs_); ++position) {
    values.push_back(input(position));
  }
  return values;
}

Value Node::input_of_kind(int position, bool (*test)(DType), std::string_view kind) const {
  const Value x = input(position);
  if (!test(x.dtype()))
    reject("'{}' must hold {}, not {}", record_.inputs[position], kind, x.dtype());
  return x;
}

Value Node::float_input(int position) const { return input_of_kind(position, is_float, "floats"); }

Value Node::integer_input(int position) const {
  return input_of_kind(position, is_integer, "integers");
}

Value Node::bool_input(int position) const {
  return input_of_kind(position, [](DType type) { return type == DType::Bool; }, "bools");
}

Value Node::scalar_input(int position) const {
  const Value x = input(position);
  require_equal(graph(), {product(x.shape())}, {1},
                fmt::format("'{}' must be a scalar, but has shape {}", record_.inputs[position],
                            to_string(x.shape())));
  return reshape(x, {});
}

void Node::fail_unknown(int position, std::string_view role) const {
  throw UnknownOperand(
      fmt::format(
          "'{}', its {}, must be known at compile time; make it an initializer, or bind the inputs "
          "that it depends on with `constants`",
          record_.inputs[position], role),
      *inputs_[position]);
}

std::optional<Array> Node::constant_if_known(Value value) const { return known().constant(value); }

std::optional<std::vector<Sym>> Node::sizes_if_known(Value value) const {
  return known().symbolic(value);
}

std::vector<Sym> Node::known_sizes(int position, std::string_view role,
                                   std::optional<size_t> count) const {
  Value x = input_of_kind(position, is_signed, "signed integers");
  if (x.rank() == 0) x = reshape(x, {1});
  require_rank(x, 1, role);
  return known().integers(count ? with_length(x, *count, role) : x, std::string(role));
}

Sym Node::known_size(int position, std::string_view role) const {
  const Value x = input_of_kind(position, is_signed, "signed integers");
  const Value scalar = scalar_input(position);
  // Asking about the operand itself gives every reader the same answer.
  return known().integers(is_static(x.shape()) ? x : scalar, std::string(role)).front();
}

bool Node::decide(const Sym& condition) const {
  if (const std::optional<bool> answer = context_.site.decide(condition)) return *answer;
  throw Undecided(condition);
}

std::optional<bool> Node::decide_if_cheap(const Sym& condition) const {
  constexpr int kCheapPremises = 3;
  return context_.site.premises() < kCheapPremises ? decide(condition)
                                                   : context_.site.decide(condition);
}

std::vector<int64_t> Node::known_integers(int position, std::string_view role) const {
  const Value x = input_of_kind(position, is_signed, "signed integers");
  if (x.rank() > 0) require_rank(x, 1, role);
  const std::optional<std::vector<Sym>> values = known().symbolic(x);
  if (!values) fail_unknown(position, role);
  if (!is_static(*values))
    reject("its {} {} must not depend on free sizes", role, to_string(*values));
  return extents_of(*values);
}

Shape Node::known_shape(int position, std::string_view role, std::optional<size_t> count) const {
  Shape shape = known_sizes(position, role, count);
  require(graph(), shape, fmt::format("its {} {} must not be negative", role, spell_known(shape)));
  require_within_limit(graph(), shape);
  for (Sym& extent : shape) extent = shortened(graph(), extent);
  return shape;
}

template <class T>
const T& Node::attribute(std::string_view name, std::string_view kind) const {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) reject("the attribute '{}' is missing", name);
  attributes_read_.insert(found->first);
  const T* value = std::get_if<T>(found->second);
  if (value == nullptr) reject("the attribute '{}' must be {}", name, kind);
  return *value;
}

int64_t Node::integer(std::string_view name) const {
  return attribute<int64_t>(name, "an integer");
}

int64_t Node::integer(std::string_view name, int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

bool Node::flag(std::string_view name, bool fallback) const {
  const int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) reject("the attribute '{}' must be 0 or 1, not {}", name, value);
  return value == 1;
}

float Node::real(std::string_view name) const { return attribute<float>(name, "a float"); }

float Node::real(std::string_view name, float fallback) const {
  return has(name) ? real(name) : fallback;
}

std::vector<int64_t> Node::integers(std::string_view name) const {
  return attribute<std::vector<int64_t>>(name, "a list of integers");
}

std::vector<int64_t> Node::integers(std::string_view name, std::vector<int64_t> fallback) const {
  return has(name) ? integers(name) : std::move(fallback);
}

std::vector<float> Node::reals(std::string_view name) const {
  return attribute<std::vector<float>>(name, "a list of floats");
}

std::vector<std::string> Node::strings(std::string_view name) const {
  return attribute<std::vector<std::string>>(name, "a list of strings");
}

Array Node::tensor(std::string_view name) const {
  try {
    return context_.tensors.read(attribute<StoredTensor>(name, "a tensor"));
  } catch (const Error& error) {
    throw Rejection(error.what());
  }
}

const Declaration& Node::declared_type(std::string_view name) const {
  return attribute<Declaration>(name, "a type");
}

const GraphRecord& Node::subgraph(std::string_view name) const {
  return attribute<GraphRecord>(name, "a graph");
}

const std::string& Node::text(std::string_view name) const {
  return attribute<std::string>(name, "a string");
}

std::string_view Node::choice(std::string_view name,
                              std::initializer_list<std::string_view> options) const {
  if (!has(name)) return *options.begin();
  const std::string& value = text(name);
  if (std::ranges::find(options, value) == options.end()) {
    reject("the attribute '{}' is '{}', but must be one of {}", name, value,
           fmt::join(options, ", "));
  }
  return value;
}

std::optional<std::vector<int64_t>> Node::moved_integers(std::string_view name, int64_t opset,
                                                         int position) const {
  if (opset_ < opset && has(name)) return integers(name);
  if (opset_ >= opset && has_input(position)) return known_integers(position, name);
  return std::nullopt;
}

void Node::ignore(std::initializer_list<std::string_view> names) const {
  attributes_read_.insert(names);
}

void Node::check_all_read() const {
  for (int position = 0; position < std::ssize(inputs_); ++position) {
    if (has_input(position) && !inputs_read_[position]) {
      reject("it takes no input number {} ('{}') in opset {}", position + 1,
             record_.inputs[position], opset_);
    }
  }
  for (const auto& [name, value] : attributes_) {
    if (!attributes_read_.contains(name)) {
      reject("the attribute '{}' is not supported in opset {}", name, opset_);
    }
  }
}

void require_rank(Value x, int rank, std::string_view role) {
  if (x.rank() != rank) {
    fail("its {} must have rank {}, not shape {}", role, rank, to_string(x.shape()));
  }
}

void require_rank_at_least(Value x, int rank, std::string_view role) {
  if (x.rank() < rank) {
    fail("its {} must have rank {} or more, not shape {}", role, rank, to_string(x.shape()));
  }
}

void require_length(size_t length, size_t expected, std::string_view role) {
  if (length != expected) fail("'{}' has length {}, but must have {}", role, length, expected);
}

Value with_length(Value vector, size_t length, std::string_view role) {
  require_rank(vector, 1, role);
  return conform(
      vector, {static_cast<int64_t>(length)},
      fmt::format("'{}' has length {}, but must have {}", role, vector.extent(0), length));
}

void require_broadcastable(Value x, const Shape& shape, std::string_view role) {
  const std::string complaint = fmt::format("its {} has shape {}, which does not broadcast to {}",
                                            role, to_string(x.shape()), to_string(shape));
  if (x.shape().size() > shape.size()) throw Error(complaint);
  for (size_t back = 1; back <= x.shape().size(); ++back)
    broadcast_step(x.graph(), x.shape().end()[-back], shape.end()[-back], complaint);
}

Value per_channel(Value vector, Value x, std::string_view role) {
  if (vector.shape() != Shape{x.extent(1)}) {
    vector = conform(vector, {x.extent(1)},
                     fmt::format("its {} has shape {}, but there are {} channels", role,
                                 to_string(vector.shape()), x.extent(1)));
  }
  return along_axis(vector, 1, x.rank());
}

}  // namespace ferrule::onnx
