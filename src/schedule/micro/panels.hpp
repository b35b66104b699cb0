// The weights of a product of bytes, in the order and the form in which its tiles load them.
#pragma once

#include <functional>

#include "loops/builder.hpp"
#include "schedule/micro/ranges.hpp"

namespace ferrule::micro {

/// A Cortex-M4's word has two terms of two columns, and each half is `256 * odd + even`. Widening
/// its low bytes gives the even column. Where the sums are small enough, the word as it stands
/// serves for the odd one: that sum is mixed, and loses the even column's part at the end.
class Panels {
 public:
  struct Leaves {
    Indices matrices;
    Sym column;  ///< 0 if there is only one.
    Indices terms;
  };

  /// The weights of one tile.
  struct Panel {
    Sym matrix;
    Sym first;
    int columns = 1;
  };

  /// `left` bounds the other factor, and `term_at` gives its order of terms.
  Panels(Layer& layer, Core core, const Expr& weights, const Leaves& leaves, int tile_columns,
         Range left, const std::function<int64_t(int64_t)>& term_at);

  /// A group of a column's weights, as the dot product takes it.
  loops::Temp group(loops::Builder& builder, const Panel& panel, const Sym& group,
                    int column) const;

  /// Of a column, counted within its tile.
  bool is_mixed(int column) const { return mixes_ && column % 2 == 1; }
  static loops::Temp unmix(loops::Builder& builder, loops::Temp mixed, loops::Temp even);

 private:
  int group_size_;
  int together_;  ///< The columns that share an element.
  int64_t columns_;
  int64_t groups_;
  bool mixes_ = false;
  int buffer_ = 0;
};

}  // namespace ferrule::micro
