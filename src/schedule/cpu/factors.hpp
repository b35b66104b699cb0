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
  bool has_guards() const { return !guards_.empty(); }
  /// Whether the guards, if there are any, do no more than keep the left factor within its edges.
  bool is_zero_padded() const;

  /// Whether the left factor is a stage that only drops a buffer's axes of extent 1.
  bool left_is_squeezed() const;

  /// The size of the box of a factor that a task with these extents reads.
  double bytes_read(const expr::Read& factor, const Shape& task) const;

  /// Moves the guards into a padded copy of the left factor, if they only keep it within its edges.
  void pad_left();
  /// Inlines the factors that are local stages but compute nothing.
  void inline_views();
  /// Has the tiles compute the right factor from its weights, if it is a local stage that reads
  /// nothing else. `pack_right` must follow.
  void inline_decoding();
  /// How many scales, masks and other values the decoding reads besides the weight itself.
  int decoding_operands() const;
  /// Whether the right factor is known at compile time.
  bool right_is_weight() const;
  /// Of the right factor, or of the weights that it is decoded from.
  int right_element_bytes() const;
  /// Regroups a sum of integers for the target's dot product, if it has one that fits. `pack_right`
  /// must follow.
  Dots group_terms(const Target& target);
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

  /// A read of the right factor, in a packed copy.
  struct Packing {
    Shape shape;
    Access source;    ///< Of each element of the copy.
    Indices indices;  ///< Of the read, in the copy.
  };

  void write_back();
  void substitute_terms(const Substitution& replacement);
  /// Puts two variables in the place of one. The inner one has `size` values.
  void split_variable(size_t position, int64_t size);
  /// The read of the right factor, or of the largest weight that it is decoded from.
  expr::Read main_read() const;
  /// Whether a packed copy would have some elements several times.
  bool would_repeat(const expr::Read& read) const;
  /// Makes the left factor's elements consecutive along the last variable, if a copy can.
  bool put_terms_last();
  Packing packing_of(const expr::Read& read, int axis, Panel panel) const;
  expr::Read pack_weight(int source, Packing packing, std::vector<PackedWeight>& packed_weights);
  /// Makes a factor read, at `indices`, a new stage of `shape` that copies from its buffer.
  void stage_copy(expr::Read& factor, const Shape& shape, const Access& source, Indices indices);

  Kernel* kernel_;
  int buffer_;
  Indices position_;
  Indices variables_;
  std::vector<Sym> guards_;
  expr::Read left_;
  expr::Read right_;
  /// What the right factor's element is, in terms of weights.
  std::optional<Expr> decoding_;
  bool has_members_ = false;  ///< Whether the last variable is a dot product's.
  /// Where these fail, a packed right factor has a zero.
  std::vector<Sym> right_guards_;
  int splits_ = 0;
};

}  // namespace ferrule::cpu
