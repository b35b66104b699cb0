// One operation, as the definition of its operator sees it. Errors read well after its name.
#pragma once

#include <ferrule_tflite_generated.h>

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/builder.hpp"
#include "graph/known_values.hpp"
#include "graph/sizes.hpp"
#include "import/axes.hpp"
#include "import/extents.hpp"
#include "import/tflite/model.hpp"
#include "import/tflite/quantized.hpp"

namespace ferrule::tflite {

class Node {
 public:
  Node(const Model& model, const Operation& operation, std::vector<std::optional<Value>> inputs,
       Graph& graph, KnownValues& known);

  Graph& graph() const { return graph_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(operation_.outputs.size()); }
  bool has_input(int position) const;

  /// An input of any type, to be moved.
  Value input(int position) const;
  /// An input that must have one of these types.
  Value input(int position, std::initializer_list<DType> types) const;
  Value float_input(int position) const { return input(position, {DType::F32}); }
  /// An input of float32, int32 or int64.
  Value number_input(int position) const;
  Value index_input(int position) const { return input(position, {DType::I32, DType::I64}); }

  const Tensor& input_tensor(int position) const;
  const Tensor& output_tensor(int position = 0) const;

  /// Whether an input is of 8-bit integers, which arithmetic takes to be quantised.
  bool is_quantized(int position = 0) const;
  /// Of an 8-bit tensor that has one scale.
  Encoding input_encoding(int position = 0) const;
  Encoding output_encoding() const;
  /// An 8-bit input in int32, less its zero point.
  Value centered_input(int position) const;

  /// The contents of an input, if they are few and known at compile time.
  std::optional<Array> constant_input(int position) const {
    return known_.constant(input(position));
  }
  /// The elements of an integer input, which must be known at compile time.
  Extents integers(int position, std::string_view role) const;
  /// The one element of such an input, as an axis of `rank`.
  int axis(int position, int rank) const;
  /// The elements of an integer input, which may be formulas or come from data.
  std::vector<Sym> sizes(int position, std::string_view role,
                         std::optional<size_t> count = std::nullopt) const;
  /// The same for extents, which are not negative.
  Shape extents(int position, std::string_view role,
                std::optional<size_t> count = std::nullopt) const;

  /// The operator's options, with their defaults if the file has none.
  template <class Options>
  const Options& options() const {
    const Options* found = nullptr;
    if (operation_.record->builtin_options_type() ==
        schema::BuiltinOptionsTraits<Options>::enum_value)
      found = static_cast<const Options*>(operation_.record->builtin_options());
    return found != nullptr ? *found : *static_cast<const Options*>(empty_table());
  }

  /// An input after the last that was asked for would be ignored, so it is refused.
  void check_all_read() const;

 private:
  static const void* empty_table();

  const Model& model_;
  const Operation& operation_;
  std::vector<std::optional<Value>> inputs_;
  Graph& graph_;
  KnownValues& known_;
  mutable int last_read_ = -1;
};

void require_rank(Value x, int rank, std::string_view role);

/// `x` without an axis, whose extent must be 1.
Value without_axis(Value x, int axis);

/// A scalar with the one element of `x`.
Value only_element(Value x, std::string_view role);

/// The element of the node's output that stands for 0.
Scalar padding_of(const Node& node);

/// The real numbers to which a fused activation clamps its operator's result.
Bounds bounds_of(int8_t fused_activation);
/// Applies a fused activation to floats or plain integers.
Value activate(Value x, int8_t fused_activation);

}  // namespace ferrule::tflite
