// From JSON to a Description.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "import/composite/description.hpp"
#include "runtime/formats/json.hpp"
#include "runtime/formats/message.hpp"
#include "runtime/formats/tensor_type.hpp"

namespace ferrule::composite {
namespace {

using formats::Json;

/// Rewrites the words that Python's json module writes for floats that JSON lacks.
std::string respell_non_finite(std::string_view source, std::string (*respell)(std::string_view)) {
  constexpr auto kWords = std::to_array<std::string_view>({"NaN", "Infinity", "-Infinity"});
  std::string result;
  size_t copied = 0;
  bool in_string = false;
  for (size_t i = 0; i < source.size(); ++i) {
    const char c = source[i];
    if (in_string && c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string || (c != 'N' && c != 'I' && c != '-')) continue;
    for (const std::string_view word : kWords) {
      if (!source.substr(i).starts_with(word)) continue;
      result.append(source.substr(copied, i - copied)).append(respell(word));
      copied = i + word.size();
      i = copied - 1;
      break;
    }
  }
  return result.append(source.substr(copied));
}

Json parse(std::string_view source) {
  if (source.size() > kMaxDescriptionBytes)
    fail("the description has {} bytes, but the limit is {}", source.size(), kMaxDescriptionBytes);
  const std::string quoted =
      respell_non_finite(source, [](std::string_view word) { return text("\"", word, "\""); });
  if (quoted.size() != source.size()) {
    // Errors come from a text in which no column has moved.
    formats::parse_json(respell_non_finite(
        source, [](std::string_view word) { return fmt::format("{:{}}", "[]", word.size()); }));
  }
  return formats::parse_json(quoted);
}

/// Null if the key is absent, or has the value null.
const Json* find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& member(const Json& object, const char* key) {
  const Json* value = find(object, key);
  if (value == nullptr) fail("\"{}\" is missing", key);
  return *value;
}

/// A value as a message shows it.
std::string brief(const Json& value) {
  constexpr size_t kLength = 60;
  const std::string whole = value.dump(-1, ' ', true);
  return whole.size() <= kLength ? whole : whole.substr(0, kLength) + "...";
}

void require_object(const Json& value) {
  if (!value.is_object()) fail("it should be an object, not {}", brief(value));
}

std::string string_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_string()) fail("\"{}\" should be a string, not {}", key, brief(value));
  const auto& string = value.get_ref<const std::string&>();
  if (string.size() > kMaxNameBytes)
    fail("\"{}\" has {} bytes, but the limit is {}", key, string.size(), kMaxNameBytes);
  return string;
}

std::string optional_string_at(const Json& object, const char* key) {
  return find(object, key) != nullptr ? string_at(object, key) : "";
}

const Json& list_at(const Json& object, const char* key) {
  const Json& value = member(object, key);
  if (!value.is_array()) fail("\"{}\" should be a list, not {}", key, brief(value));
  return value;
}

std::optional<Scalar> read_number(const Json& value) {
  if (value.is_boolean()) return Scalar::integer(DType::I64, value.get<bool>() ? 1 : 0);
  if (value.is_number_float()) return Scalar::real(DType::F64, value.get<double>());
  if (value.is_number()) {
    const auto bits = value.get<int64_t>();
    return Scalar::integer(value.is_number_unsigned() && bits < 0 ? DType::U64 : DType::I64, bits);
  }
  if (!value.is_string()) return std::nullopt;
  std::string_view word = value.get_ref<const std::string&>();
  if (word.starts_with('+')) word.remove_prefix(1);
  double real = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), real);
  if (error != std::errc() || end != word.end()) return std::nullopt;
  return Scalar::real(DType::F64, real);
}

/// Nothing unless the value is a number, or rectangular lists of them.
std::optional<Numbers> read_numbers(const Json& value) {
  Numbers numbers;
  for (const Json* first = &value; first != nullptr && first->is_array();
       first = first->empty() ? nullptr : &first->front()) {
    numbers.shape.push_back(static_cast<int64_t>(first->size()));
  }
  const auto collect = [&](const auto& self, const Json& item, size_t axis) -> bool {
    if (axis < numbers.shape.size()) {
      return item.is_array() && item.size() == numbers.shape[axis] &&
             std::all_of(item.begin(), item.end(),
                         [&](const Json& inner) { return self(self, inner, axis + 1); });
    }
    const std::optional<Scalar> number = read_number(item);
    if (number) numbers.values.push_back(*number);
    return number.has_value();
  };
  if (!collect(collect, value, 0)) return std::nullopt;
  return numbers;
}

ElementType read_type(const std::string& name) {
  if (name == "complex64") return {DType::F32, true};
  if (name == "complex128") return {DType::F64, true};
  const std::optional<DLDataType> named = formats::parse_dtype(name);
  const std::optional<DType> dtype = named ? from_dlpack(*named) : std::nullopt;
  if (!dtype || (is_storage_only(*dtype) && dtype != DType::F16))
    fail("the type '{}' is not supported", name);
  return {*dtype};
}

Extents read_shape(const Json& list) {
  Extents shape;
  for (const Json& extent : list) {
    if (!extent.is_number_integer() || extent.get<int64_t>() < 0)
      fail("\"shape\" should hold whole numbers that are not negative, not {}", brief(list));
    shape.push_back(extent.get<int64_t>());
  }
  element_count(shape);
  return shape;
}

Declaration read_tensor(const Json& json, const char* list, size_t position) {
  Declaration tensor;
  const auto subject = [&] {
    return tensor.name.empty() ? fmt::format("tensor {} of \"{}\"", position, list)
                               : fmt::format("tensor '{}'", tensor.name);
  };
  blaming(subject, [&] {
    require_object(json);
    const Json* value = find(json, "value");
    tensor.name = (value != nullptr ? optional_string_at : string_at)(json, "tensor_name");
    if (tensor.name.find('\0') != std::string::npos) {
      tensor.name.clear();
      fail("its name contains a NUL");
    }
    tensor.type = read_type(string_at(json, "data_type"));
    tensor.shape = read_shape(list_at(json, "shape"));
    tensor.is_fractal = optional_string_at(json, "format") == kFractal;
    if (value == nullptr) return;
    tensor.literal = read_numbers(*value);
    if (!tensor.literal)
      fail("\"value\" should be a number or an array of numbers, not {}", brief(*value));
  });
  return tensor;
}

/// Flattens a list of tensors, or of lists of them.
std::vector<Declaration> read_tensors(const Json& object, const char* key) {
  std::vector<Declaration> tensors;
  const auto add = [&](const Json& tensor) {
    if (tensors.size() == kMaxTensors) fail("\"{}\" has more than {} tensors", key, kMaxTensors);
    tensors.push_back(read_tensor(tensor, key, tensors.size()));
  };
  for (const Json& group : list_at(object, key)) {
    if (group.is_array()) {
      for (const Json& tensor : group) add(tensor);
    } else {
      add(group);
    }
  }
  return tensors;
}

std::vector<Declaration> read_inputs(const Json& object) {
  if (find(object, "input_desc") == nullptr) return {};
  return read_tensors(object, "input_desc");
}

void read_attributes(const Json& list, Step& step) {
  for (const Json& item : list) {
    require_object(item);
    const std::string name = string_at(item, "name");
    const Json* value = find(item, "value");
    if (value == nullptr) continue;
    Attribute& attribute = step.attributes[name] = {read_numbers(*value)};
    if (value->is_string()) attribute.text = value->get<std::string>();
  }
}

Step read_step(const Json& json, size_t position) {
  Step step;
  const auto subject = [&] {
    return fmt::format("op {}{}", position, step.op.empty() ? "" : text(" (", step.op, ")"));
  };
  blaming(subject, [&] {
    require_object(json);
    step.op = string_at(json, "name");
    step.operands = read_inputs(json);
    const std::vector<Declaration> results = read_tensors(json, "output_desc");
    if (results.empty()) fail("it has no result");
    step.result = results.front();
    step.chain = optional_string_at(json, "fusion");
    // Some writers give an op that has none an empty object.
    if (const Json* given = find(json, "attr"); given == nullptr || given->empty()) return;
    const Json& attributes = list_at(json, "attr");
    blaming("an item of \"attr\"", [&] { read_attributes(attributes, step); });
  });
  return step;
}

bool has_fake_output(const Step& step) {
  const auto flag = step.attributes.find("fake_output");
  if (step.op != "InplaceAssign" || flag == step.attributes.end()) return false;
  const std::optional<Numbers>& numbers = flag->second.numbers;
  if (!numbers || numbers->values.size() != 1) {
    fail("the InplaceAssign that gives '{}': the attribute 'fake_output' should be true or false",
         step.result.name);
  }
  return numbers->values[0].as_real() != 0;
}

}  // namespace

Description read_description(std::string_view json) {
  const Json root = parse(json);
  if (!root.is_object()) fail("a description is a JSON object, not {}", brief(root));
  if (!root.contains("op_desc")) fail("it is not a composite description: it has no \"op_desc\"");
  const Json& ops = list_at(root, "op_desc");
  if (ops.size() > kMaxOps) fail("it has {} ops, but the limit is {}", ops.size(), kMaxOps);

  // The ops come first, so that a fault in a tensor is reported with an op that uses it.
  Description description{string_at(root, "op"), optional_string_at(root, "process")};
  std::set<std::string> fake;
  for (const Json& op : ops) {
    description.steps.push_back(read_step(op, description.steps.size()));
    if (const Step& step = description.steps.back(); has_fake_output(step))
      fake.insert(step.result.name);
  }
  description.inputs = read_inputs(root);
  description.outputs = read_tensors(root, "output_desc");
  std::erase_if(description.outputs,
                [&](const Declaration& output) { return fake.contains(output.name); });
  return description;
}

}  // namespace ferrule::composite
