// The parts of a layer's expressions that its weights decide, worked out at compile time.
#pragma once

#include <optional>

#include "schedule/micro/layer.hpp"

namespace ferrule::micro {

/// An expression's values, with an axis for each of the indices that it depends on.
struct Table {
  Indices leaves;
  Array values;
};

/// Whether weights and literals decide a value, at no more points than its weights have elements.
bool is_constant(const Layer& layer, const Expr& value);

/// Of such a value.
Table tabulate(const Layer& layer, const Expr& value);
/// The same over given leaves, among which are all that it depends on.
Array tabulate(const Layer& layer, const Expr& value, const Indices& leaves);

/// Adds a table to the layer's weights in the narrowest type that holds it, and reads it. One whose
/// elements are all equal is a literal.
Expr read_table(Layer& layer, const Table& table);

/// Replaces each largest constant part outside the reduction by a read of its table, unless that
/// would take more flash.
Expr fold_tables(Layer& layer, const Expr& root);

}  // namespace ferrule::micro
