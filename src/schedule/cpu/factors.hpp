// Rewrites that give a contraction's two factors the form in which its tiles read them fastest.
#pragma once

#include <optional>
#include <vector>

#include "loops/kernel.hpp"
#include "schedule/cpu/plan.hpp"

namespace ferrule::cpu {

struct Panel {
  int64_t columns = 1;
  /// The weights may lie in several strands, each with some of the columns of every panel.
  int64_t strands = 1;
  int pass_variables = 0;
};

/// A stage's sum of products. It edits the kernel, and follows the stage as others come and go.
class Factors {
 public:
  static std::optional<Factors> match(Kernel& kernel, const Stage& stage);

  size_t place() const;
  const Stage& stage() const { return kernel_->stages[place()]; }
  const expr::Read& left() const { return left_; }
  const expr::Read& right() const { return right_; }
  const Indices& variables() const { return variables_; }
  /// Whether the guards, if there are any, do no more than keep the left factor within its edges.
  bool is_zero_padded() const;

  /// The size of the box of a factor that a task with these extents reads.
  double bytes_read(const expr::Read& factor, const Shape& task) const;

  /// Moves the guards into a padded copy of the left factor, if they only keep it within its edges.
  void pad_left();
  /// Inlines the factors that are local stages but compute nothing.
  void inline_views();
  /// Reorders the right factor into panels along `axis`, each of which a tile reads from start to
  /// end. A weight is packed at compile time, and anything else by a new stage.
  std::optional<WeightStream> pack_right(int axis, Panel panel,
                                         std::vector<PackedWeight>& packed_weights);
  /// Regroups the terms into parts of about `wanted`, if some number near that divides them.
  /// Returns how many of the first variables then number the parts.
  std::optional<int> split_terms(int64_t wanted);

 private:
  Factors(Kernel& kernel, const Stage& stage)
      : kernel_(&kernel), buffer_(stage.buffer), position_(stage.position) {}

  void write_back();
  /// Makes a factor read, at `indices`, a new stage of `shape` that copies from its buffer.
  void stage_copy(expr::Read& factor, const Shape& shape, const Access& source, Indices indices);

  Kernel* kernel_;
  int buffer_;
  Indices position_;
  Indices variables_;
  std::vector<Sym> guards_;
  expr::Read left_;
  expr::Read right_;
};

}  // namespace ferrule::cpu
