// A TFLite file's main subgraph, verified and with every index checked. It refers to the file's
// bytes, which must outlive it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/array.hpp"

namespace ferrule::tflite {

namespace schema {
struct Operator;
struct SparsityParameters;
enum class TensorType : int32_t;
}  // namespace schema

/// An element q stands for `scale * (q - zero_point)`. There is one of each, or one for each index
/// along `axis`, or none.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int axis = 0;
};

struct Tensor {
  std::string name;
  schema::TensorType type{};
  Extents shape;      ///< As it was when the model was converted.
  Extents signature;  ///< The same, with -1 for each extent that may change.
  Quantization quantization;
  std::span<const std::byte> data;                       ///< Of a constant.
  const schema::SparsityParameters* sparsity = nullptr;  ///< Where those lie, if not everywhere.
  std::string obstacle;  ///< If not empty, why Ferrule cannot use the tensor.
};

/// In an operator's inputs, stands for one that is left out.
constexpr int kNoTensor = -1;

struct Operation {
  std::string type;  ///< Such as "CONV_2D", or "CUSTOM(name)".
  std::string name;  ///< Its type and its first output, since TFLite names only tensors.
  std::vector<int> inputs;
  std::vector<int> outputs;
  const schema::Operator* record = nullptr;
};

struct Model {
  std::string description;
  std::vector<Tensor> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Operation> operations;  ///< In the order in which they run.
};

Model read_model(std::span<const std::byte> file);

/// NumPy's name where it has one, such as "float32".
std::string type_name(const Tensor& tensor);

/// The type that holds the tensor's elements in the graph. An int4 is widened to int8, and a
/// complex64 is a uint64 with the same bits. Refuses a tensor that Ferrule cannot use.
DType dtype_of(const Tensor& tensor);

bool is_complex(const Tensor& tensor);

/// The elements of a constant.
Array read_contents(const Tensor& tensor);

}  // namespace ferrule::tflite
