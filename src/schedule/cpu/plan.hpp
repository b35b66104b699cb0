// The choices that make up a stage's schedule, and the functions that make them.
//
// Every stage runs the same way. Its domain is cut into tasks for the threads, and a task into
// register tiles: some rows by some vectors, whose reductions share one set of loops. A matrix
// product, a depthwise convolution, a pooling window and a plain map differ only in these numbers.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "loops/kernel.hpp"
#include "schedule/leaves.hpp"
#include "schedule/packing.hpp"
#include "support/target.hpp"

namespace ferrule::cpu {

/// Packed weights that are read one panel after another, each by all the tiles of a task.
struct WeightStream {
  expr::Read read;
  DType dtype = DType::F32;
  int64_t columns = 0;  ///< The elements that one step reads of a panel, in one strand.
  int64_t strands = 1;
  int64_t strand_elements = 0;
};

/// A long sum, which the tiles of a task take a part at a time so that its weights stay in the
/// cache.
struct Passes {
  int variables = 0;  ///< How many of the reduction's first variables number the parts.
  int buffer = 0;     ///< Holds a panel's sums from one pass to the next.
};

/// An epilogue that is a long chain of operations, such as a GELU. A tile puts its sums aside, and
/// a loop finishes a few at a time: the registers are then free to interleave the chains.
struct LongEpilogue {
  int together = 1;  ///< How many vectors a turn of the loop takes.
  int buffer = 0;    ///< Holds one tile's sums.
};

/// An axis whose points each reduce `size` of `total` terms, but for the last, which has fewer.
struct RaggedChunks {
  size_t axis = 0;
  int64_t size = 0;
  int64_t total = 0;
};

/// A sum of integers whose last variable is one instruction.
struct Dots {
  int terms = 1;  ///< That variable's extent.
  DType left_type = DType::I16;
  /// A local left factor whose rows end in part of an instruction's terms. The rest are read too,
  /// and multiplied by zero, so it needs room after its last element.
  std::optional<int> overread;
  bool uses_extension = false;
};

struct Plan {
  std::string_view kind;
  /// The extents of a task, where the stage has a parallel loop of its own. Each is the domain's
  /// extent, or positive, and may be a formula of the free sizes.
  Shape task;

  /// The task that has the last chunk has its own code, so that the others need no guards.
  std::optional<RaggedChunks> ragged;

  /// The axis that vectors run along. Without one, they run along the reduction, if there is one.
  std::optional<int> lane_axis;
  int lanes = 1;
  int vectors = 1;  ///< In a tile.

  /// The axes whose points, taken in row-major order, are a tile's rows.
  std::vector<int> row_axes;
  int rows = 1;  ///< In a tile, at most.

  /// In place of rows, a tile may be a box with these extents along the axes before the lanes'. Its
  /// points then know their places in it, and share the work that they have in common.
  std::vector<int> box;

  /// Whether the loop over vectors is outside the loop over rows.
  bool lanes_outermost = false;
  /// How many terms of the reduction one turn of its innermost loop takes.
  int unroll = 1;
  /// In a dense stage, how many registers a tile's operands leave.
  int registers_for_sums = 0;
  /// How many accumulators a sum has. They take the terms of a turn in rotation.
  int accumulators = 1;
  /// Whether a row takes all the terms of a turn before the next row does. Neighbouring rows of a
  /// window share loads, and this order keeps few of those alive.
  bool row_by_row = false;
  Dots dots;
  std::optional<WeightStream> stream;
  std::optional<Passes> passes;
  /// A buffer for the right factor of one panel and one pass, where tiles share its decoding.
  std::optional<int> decoded_panel;
  std::optional<LongEpilogue> long_epilogue;
  /// What the epilogue reads and writes that is unlikely to be in the cache.
  std::vector<expr::Read> far_accesses;
  /// The kernel's outputs whose stores should bypass the cache.
  std::set<int> streamed_outputs;
  /// What the stage takes however few its rows are: the time to fetch its weights.
  double fixed_cycles = 0;

  /// Whether a local stage has a parallel loop of its own, however little others would repeat it.
  bool leads = false;
  /// Unused elements after each row of a local buffer, which spread its rows over the cache's sets.
  int row_gap = 0;
};

/// A plan for the stage that writes this position of this buffer. Rewrites renumber the stages.
struct PlannedStage {
  int buffer = 0;
  Indices position;
  Plan plan;
};

/// Plans a stage whose reduction is a sum of products, and rewrites the kernel to suit: it may pad
/// the left factor, pack the right one, and inline factors that are only views. Stages keep their
/// buffers, but not their positions. Returns nothing for any other stage.
std::optional<Plan> plan_contraction(Kernel& kernel, const Stage& stage, const Target& target,
                                     std::vector<PackedWeight>& packed_weights);

/// Plans a map, a reduction or a window.
Plan plan_stage(const Kernel& kernel, const Stage& stage, const Target& target,
                const std::set<int>& streamed = {});

/// Gives a reduction's epilogue a loop of its own if it is long, and the kernel a buffer for that.
void plan_epilogue(Plan& plan, Kernel& kernel, const Stage& stage, const Target& target);

/// Narrow types get no more lanes than float32, to which most arithmetic widens them.
inline int lanes_for(DType dtype, const Target& target) {
  return target.lanes(size_of(dtype) == 8 ? DType::F64 : DType::F32);
}

/// The read that moves the most data, if there is any: that of the largest buffer.
std::optional<expr::Read> largest_read(const Kernel& kernel, const Expr& value);

/// How many vectors a tile of these maps has, when they share their loops.
int vectors_for_maps(std::span<const Stage> stages, const Target& target);

/// A multiple of `unit` near `wanted`. It divides `extent` if one does, since a last, shorter task
/// doubles the code.
int64_t task_extent(int64_t extent, int64_t wanted, int64_t unit);

/// Roughly how many cycles a point of the stage takes.
double cycles_per_point(const Stage& stage, const Target& target);
/// The part of those that does not grow with the terms of its reduction.
double epilogue_cycles(const Stage& stage, const Target& target);
/// The whole for a box of points.
double cycles_over(const Stage& stage, const Shape& extents, const Target& target);
/// A point's cycles, with its share of the stages before it, which most often run inside its tasks.
double cycles_with_producers(const Kernel& kernel, const Stage& stage, const Target& target);

/// Whether a stage is a local map too large for the cache, which its readers take about once each.
bool is_worth_recomputing(const Kernel& kernel, size_t stage, const Target& target);

/// What a parallel loop costs to start and finish.
constexpr double kLaunchCycles = 4'000;
/// Work below this many cycles is not worth waking another thread for.
constexpr double kParallelCycles = 20'000;

}  // namespace ferrule::cpu
