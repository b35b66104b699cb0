// A kernel before it is scheduled: a DAG of stages, each of which defines a buffer's elements by
// one scalar expression. It says nothing of loops, and is the same for every target.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

struct Buffer {
  enum class Role : uint8_t {
    Input,
    Weight,  ///< An input whose contents are known, so a schedule may reorder them.
    Output,
    Local,
  };

  Role role = Role::Input;
  TensorType type;
  /// Of weights that are all whole or all equal. A model may rely on their sums being exact, as it
  /// does when it counts the pixels of a mask.
  bool is_counting = false;
  /// Of int8 weights, none of which is further from zero than kSmallWeight.
  bool is_small = false;
};

/// buffer[position] = value, at each point of `axes_of(domain)`.
///
/// A local buffer has one stage, whose domain is the buffer's shape. An output may have several,
/// one for each slice. The value has at most one reduction, and that is not inside a guard.
struct Stage {
  int buffer = 0;
  Shape domain;
  Indices position;
  Expr value;
};

struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<Stage> stages;  ///< Each comes before those that read it.
  /// In place of stages: a Scan, a Scatter or a Sort, whose operands are numbers of buffers. Its
  /// result is the last buffer.
  std::optional<Node> sequential;
  /// How many free sizes it mentions. They are `kernel_size(0)` and so on.
  int sizes = 0;

  /// Returns its number.
  int add_buffer(Buffer::Role role, TensorType type);
  /// Adds a local buffer whose element is `value`, as stage number `place`, and returns the buffer.
  int add_local(size_t place, Shape shape, const Expr& value);
  Expr read(int buffer, Indices indices) const;
  /// Such as "in0", "w1" or "out2".
  std::string name_of(int buffer) const;
};

/// Copies buffer 0 to buffer 1. It sees both as vectors, whatever the shape of `type`.
Kernel copy_kernel(const TensorType& type);

/// Kernels name their sizes alike, so that those which differ only in the names are equal.
inline Sym kernel_size(int number) { return Sym::size(fmt::format("s{}", number)); }

/// A stage's reduction, if it has one.
std::optional<Expr> reduction_of(const Stage& stage);
/// A stage's value, with another in place of its reduction.
Expr with_reduction(const Stage& stage, const Expr& replacement);

/// What a kernel says of an index from data that is out of range.
std::string index_complaint(const std::vector<std::string>& sources, const Sym& extent);

/// Every read in an expression.
std::vector<expr::Read> reads_in(const Expr& value);
std::set<int> buffers_read(const Expr& value);
/// Every read of `buffer` in an expression.
std::vector<expr::Read> reads_of(const Expr& value, int buffer);

/// How many of those all the stages have.
size_t count_reads(const Kernel& kernel, int buffer);
/// `replacement` is given the indices of each read of `buffer`, and returns what stands for it.
Expr replace_reads(const Expr& value, int buffer,
                   const std::function<Expr(const Indices&)>& replacement);

/// The stage that defines a buffer, if the buffer is local.
std::optional<size_t> stage_of_local(const Kernel& kernel, int buffer);

/// How many terms each point of the stage combines, or 1.
Sym terms_per_point(const Stage& stage);

/// The arithmetic operations in one run of the kernel, as the source model would count them.
Sym count_operations(const Kernel& kernel);

/// Replaces the reads of a stage's local buffer by its value, and removes the stage.
void inline_stage(Kernel& kernel, size_t stage);

/// The same kernel, in which these buffers and all that needs them are computed after the rest.
Kernel postponing(Kernel kernel, std::set<int> buffers);

/// Equal kernels, and only those, print the same.
std::string to_string(const Kernel& kernel);

}  // namespace ferrule
