// ONNX's element types, and the encodings of its tensors: raw, typed, sparse and external.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "import/onnx/external_data.hpp"
#include "import/onnx/model.hpp"
#include "support/array.hpp"

namespace ferrule::onnx {

/// NumPy's name for any of ONNX's element types.
std::string element_type_name(int64_t element_type);

/// Refuses, by name, the element types that Ferrule lacks.
DType to_dtype(int64_t element_type);

/// The size of the elements as the file declares it, whatever their type.
uint64_t declared_bytes(const StoredTensor& tensor);

/// Decodes each tensor once, however many nodes or calls read it.
class TensorReader {
 public:
  /// A model in memory has no path.
  explicit TensorReader(std::optional<std::filesystem::path> model) : external_(std::move(model)) {}

  Array read(const StoredTensor& tensor);
  /// The files of external data that have been read.
  const std::set<std::filesystem::path>& files() const { return external_.files(); }

 private:
  Array decode(const proto::TensorProto& tensor);
  Array decode(const proto::SparseTensorProto& tensor);

  /// A sparse tensor is stored whole, so its shape must be in proportion to its values.
  static constexpr int64_t kMaxSparsity = 256;

  ExternalData external_;
  int64_t sparse_allowance_ = 1 << 24;  ///< The elements that may yet exceed that.
  std::map<StoredTensor, Array> decoded_;
};

}  // namespace ferrule::onnx
