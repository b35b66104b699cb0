#include "import/tflite/model.hpp"

#include <ferrule_tflite_generated.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <set>

#include "import/tflite/sparse.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace ferrule::tflite {
namespace {

using schema::TensorType;

constexpr uint32_t kSchemaVersion = 3;
constexpr uint32_t kMaxDepth = 64;
constexpr uint32_t kMaxTables = 1'000'000;

template <class T>
using Vector = flatbuffers::Vector<T>;

template <class T>
size_t length(const Vector<T>* vector) {
  return vector != nullptr ? vector->size() : 0;
}

class Reader {
 public:
  Reader(std::span<const std::byte> file, const schema::Model& root)
      : file_(file), root_(root), budget_(file.size() * kExpansion) {}

  Model read() {
    if (root_.version() != kSchemaVersion) {
      fail("the model has version {} of TFLite's schema, but only version {} is supported",
           root_.version(), kSchemaVersion);
    }
    if (length(root_.subgraphs()) == 0) fail("the model has no subgraph");
    const schema::SubGraph& graph = *root_.subgraphs()->Get(0);
    if (std::string text = copy(root_.description()); is_text(text))
      model_.description = std::move(text);
    for (size_t i = 0; i < length(graph.tensors()); ++i)
      model_.tensors.push_back(read_tensor(*graph.tensors()->Get(i), i));
    model_.inputs = read_indices(graph.inputs(), "an input of the model");
    model_.outputs = read_indices(graph.outputs(), "an output of the model");
    for (size_t i = 0; i < length(graph.operators()); ++i)
      model_.operations.push_back(read_operation(*graph.operators()->Get(i), i));
    return std::move(model_);
  }

 private:
  /// Tables may share their vectors, so a small file could otherwise be read as a vast one.
  static constexpr size_t kExpansion = 16;

  void spend(size_t elements) {
    if (elements > budget_)
      fail("the file is damaged: it describes over {} times as much as it holds", kExpansion);
    budget_ -= elements;
  }

  template <class To, class From>
  std::vector<To> copy(const Vector<From>* vector) {
    spend(length(vector));
    // The verifier checks the alignment of a vector's length, but not that of wider elements.
    std::vector<From> elements(length(vector));
    if (!elements.empty())
      std::memcpy(elements.data(), vector->Data(), elements.size() * sizeof(From));
    return {elements.begin(), elements.end()};
  }

  std::string copy(const flatbuffers::String* text) {
    spend(length(text));
    return flatbuffers::GetString(text);
  }

  std::string read_name(const flatbuffers::String* text) {
    std::string name = copy(text);
    if (!is_text(name)) fail("the file is damaged: it has a name that is not UTF-8 text");
    return name;
  }

  Tensor read_tensor(const schema::Tensor& record, size_t index) {
    Tensor tensor{.name = read_name(record.name()), .type = TensorType{record.type()}};
    // Names are optional and need not differ, but inputs, outputs and messages go by them.
    if (tensor.name.empty()) tensor.name = fmt::format("tensor{}", index);
    while (!tensor_names_.insert(tensor.name).second) tensor.name += fmt::format("#{}", index);
    try {
      tensor.shape = copy<int64_t>(record.shape());
      tensor.signature = copy<int64_t>(record.shape_signature());
      if (tensor.signature.empty()) tensor.signature = tensor.shape;
      element_count(tensor.shape);
      tensor.data = read_buffer(record.buffer());
      if (record.quantization() != nullptr) read_quantization(*record.quantization(), tensor);
    } catch (const Error& error) {
      fail("tensor '{}': {}", tensor.name, error.what());
    }
    if (record.is_variable()) tensor.obstacle = "variables are not supported";
    tensor.sparsity = record.sparsity();
    if (tensor.sparsity != nullptr) spend(element_count(tensor.shape) / kExpansion);
    if (record.external_buffer() != 0) tensor.obstacle = "external buffers are not supported";
    return tensor;
  }

  std::span<const std::byte> read_buffer(uint32_t index) const {
    if (index == 0) return {};  // By convention, that of every tensor that has no contents.
    if (index >= length(root_.buffers()))
      fail("its buffer is number {}, but the model has {}", index, length(root_.buffers()));
    const schema::Buffer& buffer = *root_.buffers()->Get(index);
    // A model too large for a FlatBuffer has its contents after it. The offset 1 is a placeholder.
    if (buffer.offset() > 1) {
      if (buffer.offset() > file_.size() || buffer.size() > file_.size() - buffer.offset()) {
        fail("its {} bytes start at {}, but the file has only {}", buffer.size(), buffer.offset(),
             file_.size());
      }
      return file_.subspan(buffer.offset(), buffer.size());
    }
    if (buffer.data() == nullptr) return {};
    return std::as_bytes(std::span(buffer.data()->data(), buffer.data()->size()));
  }

  void read_quantization(const schema::QuantizationParameters& record, Tensor& tensor) {
    if (record.details_type() != schema::QuantizationDetails::NONE) {
      tensor.obstacle = "only quantisation for the whole tensor or along one axis is supported";
      return;
    }
    Quantization& result = tensor.quantization;
    result.scales = copy<float>(record.scale());
    const size_t count = result.scales.size();
    if (count == 0) return;
    for (const float scale : result.scales) {
      if (!std::isfinite(scale) || scale < 0) fail("it has the scale {}", scale);
    }
    Extents zeros = copy<int64_t>(record.zero_point());
    if (zeros.size() == 1) zeros.resize(count, zeros.front());
    if (zeros.size() != count) fail("it has {} scales but {} zero points", count, zeros.size());
    for (const int64_t zero : zeros) {
      if (!std::in_range<int32_t>(zero)) fail("it has the zero point {}", zero);
      result.zero_points.push_back(static_cast<int32_t>(zero));
    }
    if (count == 1) return;
    // Early converters gave a bias the axis of its weights.
    result.axis = tensor.shape.size() == 1 ? 0 : record.quantized_dimension();
    if (result.axis < 0 || result.axis >= tensor.shape.size() ||
        tensor.shape[result.axis] != count) {
      fail("it has {} scales along axis {}, but its shape is [{}]", count, result.axis,
           fmt::join(tensor.shape, ", "));
    }
  }

  std::vector<int> read_indices(const Vector<int32_t>* vector, std::string_view role,
                                int least = 0) {
    std::vector<int> indices = copy<int>(vector);
    for (const int index : indices) {
      if (index < least || index >= std::ssize(model_.tensors))
        fail("{} is tensor number {}, but the model has {}", role, index, model_.tensors.size());
    }
    return indices;
  }

  std::string read_type(const schema::OperatorCode& record) {
    // The older field has 8 bits. Either may be the one that was set.
    const schema::BuiltinOperator code{
        std::max<int32_t>(record.builtin_code(), record.deprecated_builtin_code())};
    if (code == schema::BuiltinOperator::CUSTOM)
      return fmt::format("CUSTOM({})", read_name(record.custom_code()));
    const std::string name = schema::EnumNameBuiltinOperator(code);
    return name.empty() ? fmt::format("BUILTIN({})", static_cast<int32_t>(code)) : name;
  }

  Operation read_operation(const schema::Operator& record, size_t index) {
    if (record.opcode_index() >= length(root_.operator_codes())) {
      fail("operator number {} has the code at index {}, but the model has {} codes", index,
           record.opcode_index(), length(root_.operator_codes()));
    }
    Operation result{.type = read_type(*root_.operator_codes()->Get(record.opcode_index())),
                     .record = &record};
    const std::string role =
        fmt::format("an operand of operator number {} ({})", index, result.type);
    result.inputs = read_indices(record.inputs(), role, kNoTensor);
    result.outputs = read_indices(record.outputs(), role);
    // The converter joins the names of all that it fused with semicolons. The first is enough.
    const std::string_view output =
        result.outputs.empty() ? std::string_view() : model_.tensors[result.outputs[0]].name;
    result.name = fmt::format("{}:{}", result.type, output.substr(0, output.find(';')));
    spend(result.name.size());
    while (!operation_names_.insert(result.name).second) result.name += fmt::format("#{}", index);
    return result;
  }

  std::span<const std::byte> file_;
  const schema::Model& root_;
  size_t budget_;
  Model model_;
  std::set<std::string> tensor_names_;
  std::set<std::string> operation_names_;
};

/// Two to a byte, with the first in the low half.
void unpack_int4(std::span<const std::byte> packed, std::span<int8_t> values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const int half = std::to_integer<int>(packed[i / 2] >> (i % 2 * 4)) & 0xF;
    values[i] = static_cast<int8_t>((half ^ 8) - 8);
  }
}

}  // namespace

Model read_model(std::span<const std::byte> file) {
  const auto verifies = [&](uint32_t max_tables) {
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()),
                                   std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1),
                                   kMaxDepth, max_tables);
    return schema::VerifyModelBuffer(verifier);
  };
  if (!verifies(kMaxTables)) {
    // The verifier does not say why it failed.
    if (verifies(16 * kMaxTables))
      fail("the model has over {} tensors, operators and other tables, which is the limit",
           kMaxTables);
    fail("the TFLite file is damaged or cut short: its FlatBuffer fails verification");
  }
  return Reader(file, *schema::GetModel(file.data())).read();
}

std::string type_name(const Tensor& tensor) {
  std::string name = schema::EnumNameTensorType(tensor.type);
  std::ranges::transform(name, name.begin(), [](char letter) { return std::tolower(letter); });
  return name.empty() ? fmt::format("type number {}", static_cast<int32_t>(tensor.type)) : name;
}

DType dtype_of(const Tensor& tensor) {
  if (!tensor.obstacle.empty()) fail("tensor '{}': {}", tensor.name, tensor.obstacle);
  switch (tensor.type) {
    case TensorType::BOOL: return DType::Bool;
    case TensorType::INT8: return DType::I8;
    case TensorType::INT16: return DType::I16;
    case TensorType::INT32: return DType::I32;
    case TensorType::INT64: return DType::I64;
    case TensorType::UINT8: return DType::U8;
    case TensorType::UINT16: return DType::U16;
    case TensorType::UINT32: return DType::U32;
    case TensorType::FLOAT16: return DType::F16;
    case TensorType::FLOAT32: return DType::F32;
    case TensorType::FLOAT64: return DType::F64;
    case TensorType::COMPLEX64: return DType::U64;
    case TensorType::INT4:
      if (!tensor.data.empty()) return DType::I8;
      [[fallthrough]];
    default: fail("tensor '{}' is of {}, which is not supported", tensor.name, type_name(tensor));
  }
}

bool is_complex(const Tensor& tensor) { return tensor.type == TensorType::COMPLEX64; }

Array read_contents(const Tensor& tensor) {
  const DType dtype = dtype_of(tensor);
  const bool is_packed = tensor.type == TensorType::INT4;
  if (tensor.sparsity != nullptr) {
    if (is_packed || dtype == DType::Bool)
      fail("tensor '{}': a sparse {} is not supported", tensor.name, type_name(tensor));
    return densify(tensor, dtype);
  }
  const int64_t count = element_count(tensor.shape);
  const int64_t bytes = is_packed ? (count + 1) / 2 : count * size_of(dtype);
  if (std::ssize(tensor.data) != bytes) {
    fail("tensor '{}' has {} bytes, but {} of shape [{}] takes {}", tensor.name, tensor.data.size(),
         type_name(tensor), fmt::join(tensor.shape, ", "), bytes);
  }
  const Array array(dtype, tensor.shape);
  if (is_packed) {
    unpack_int4(tensor.data, array.elements<int8_t>());
  } else if (dtype == DType::Bool) {
    std::ranges::transform(tensor.data, array.elements<bool>().begin(),
                           [](std::byte value) { return value != std::byte{0}; });
  } else {
    std::ranges::copy(tensor.data, array.bytes().begin());
  }
  return array;
}

}  // namespace ferrule::tflite
