// Plans for sums of products.
//
// Where the left factor is the same along the last axis, the tile is an outer product: each step
// loads a few vectors of the right factor, and broadcasts one element of the left for each row.
// That serves matrix products and dense, grouped and dilated convolutions, and reads the left
// factor where it lies. Otherwise, as in a depthwise convolution, the stage is planned as a window.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "schedule/cpu/core_model.hpp"
#include "schedule/cpu/factors.hpp"
#include "schedule/cpu/plan.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::cpu {
namespace {

/// This many rows do enough with each weight to hide the time that fetching it takes.
constexpr int64_t kEnoughRows = 48;
/// This many are one tile, or not much more.
constexpr int64_t kFewRows = 8;
/// With free rows: the tasks to aim for, and the most rows in one.
constexpr int64_t kWantedTasks = 8;
constexpr int64_t kMaxBandRows = 512;
/// With fewer, a pass would spend too much of its time on its sums from the pass before.
constexpr int64_t kLeastPassTerms = 32;

/// The sizes that the cost model needs.
struct Problem {
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t terms = 1;
  int64_t repeats = 1;  ///< Of the whole product, inside one task: a convolution's groups.
  int64_t batches = 1;  ///< Of the whole product, in separate tasks.
  double left_bytes = 0;
  double right_bytes = 0;
  bool left_is_local = false;  ///< Whether this kernel computes the left factor, if only to pad it.
  bool right_is_weight = false;
  int lanes = 1;
};

/// Whether a buffer is a stage of this kernel, and no link of a chain.
bool is_local_map(const Kernel& kernel, int buffer) {
  const std::optional<size_t> stage = stage_of_local(kernel, buffer);
  return stage && !reduction_of(kernel.stages[*stage]);
}

/// Some rows of the result, and the part of the left factor that they read.
struct Band {
  int64_t rows = 1;
  double left_bytes = 0;
};

/// Cycles for the whole stage, in tasks of a band by `columns`.
double stage_cycles(const Problem& problem, Tile tile, Band band, int64_t columns,
                    const Target& target) {
  const int64_t rows = band.rows;
  const auto bands = static_cast<double>(ceil_div(problem.rows, rows));
  const auto strips = static_cast<double>(ceil_div(problem.columns, columns));
  const auto panels =
      static_cast<double>(ceil_div(problem.columns, int64_t{tile.vectors} * problem.lanes));
  const double share = static_cast<double>(rows) / static_cast<double>(problem.rows);
  const double compute = block_cycles(rows, problem.columns, tile, problem.lanes) / share *
                         static_cast<double>(problem.terms * problem.repeats);

  // A task passes over its band of the left factor once for each panel of the right. What stays in
  // L2 is fetched once by each thread that uses it, and the rest once for each pass.
  const double room = static_cast<double>(target.l2_bytes) / 2;
  const double left_passes =
      band.left_bytes <= room ? (strips > 1 ? std::min(strips, 2.0) : 1) : panels;
  const double right_passes = problem.right_bytes <= room ? std::min(bands, 2.0) : bands;
  const double traffic =
      (band.left_bytes * bands * left_passes + problem.right_bytes * right_passes) /
      kFarBytesPerCycle;

  const double tasks = bands * strips;
  const double idle = compute * idle_share(tasks * static_cast<double>(problem.batches));

  // Tasks that share a band cannot each compute it in their own cache, so it gets a loop of its
  // own.
  const double shared = kLaunchCycles + problem.left_bytes / kSharedBytesPerCycle;
  const double staging = strips > 1 ? shared : band.left_bytes * bands / kCopiedBytesPerCycle;
  // Weights come from memory while the first band is computed, and every thread waits for them.
  const double fetch = problem.right_is_weight ? problem.right_bytes / kMemoryBytesPerCycle : 0;
  const double stall = std::max(fetch - compute * share, 0.0) * kTypicalThreads;
  // A shorter last band doubles the code.
  const double uneven = problem.rows % rows != 0 ? compute / 100 : 0;
  return compute + traffic + stall + idle + (problem.left_is_local ? staging : 0) + uneven +
         tasks * kTaskOverheadCycles;
}

/// Fills in the extents of a task along the rows and the columns. A band is a part of one row axis,
/// with all of those inside it.
void choose_task(Plan& plan, const Factors& factors, const Problem& problem, Tile tile,
                 const Target& target) {
  const Shape& domain = factors.stage().domain;
  const int lane_axis = plan.lane_axis.value_or(0);
  const auto part = [&](int axis, int64_t size) {
    return size == estimate(domain[axis]) && domain[axis].is_constant() ? domain[axis] : Sym(size);
  };
  double least = HUGE_VAL;
  const auto consider = [&](Shape task, int64_t rows) {
    const Band band{rows, factors.bytes_read(factors.left(), task)};
    for (const int64_t columns : block_sizes(problem.columns, int64_t{plan.lanes} * plan.vectors)) {
      const double cycles = stage_cycles(problem, tile, band, columns, target);
      if (cycles >= least) continue;
      least = cycles;
      task[lane_axis] = columns == problem.columns ? domain[lane_axis] : Sym(columns);
      plan.task = task;
    }
  };

  Shape task = plan.task;
  consider(task, problem.rows);
  int64_t inner_rows = problem.rows;
  for (const int axis : plan.row_axes) {
    const int64_t extent = std::max<int64_t>(estimate(domain[axis]), 1);
    inner_rows /= extent;
    for (const int64_t size : block_sizes(extent, inner_rows == 1 ? plan.rows : 1)) {
      task[axis] = part(axis, size);
      consider(task, size * inner_rows);
    }
    task[axis] = 1;
  }
}

/// The same where the number of rows is free. The band is then a formula: a few rows make one
/// band, whose panels the threads share out, and many make bands that fit the cache.
void choose_free_task(Plan& plan, const Shape& domain, const Problem& problem,
                      const Target& target) {
  const int lane_axis = plan.lane_axis.value_or(0);
  const double room = static_cast<double>(target.l2_bytes) / 2;
  const bool streams_weights = problem.right_bytes > room / 2;
  if (streams_weights || (!problem.left_is_local && domain[lane_axis].is_constant())) {
    const int64_t panel = int64_t{plan.lanes} * plan.vectors;
    const double cycles = block_cycles(plan.rows, panel, {plan.rows, plan.vectors}, plan.lanes) *
                          static_cast<double>(problem.terms * problem.repeats);
    const auto strip = panel * static_cast<int64_t>(std::ceil(10 * kTaskOverheadCycles / cycles));
    if (!always_at_most(domain[lane_axis], strip)) plan.task[lane_axis] = strip;
  }

  Sym others = 1;
  for (int axis = 0; axis <= lane_axis; ++axis) {
    if (plan.task[axis] != domain[axis]) others *= ceil_div(domain[axis], plan.task[axis]);
  }
  const int64_t fewest = streams_weights ? kEnoughRows : int64_t{2} * plan.rows;
  const double row_bytes = std::max(problem.left_bytes / static_cast<double>(problem.rows), 1.0);
  const int64_t most = std::clamp(static_cast<int64_t>(room / row_bytes), fewest, kMaxBandRows);
  const Sym rows = product(select_items(domain, plan.row_axes));
  Sym band = min(max(ceil_div(rows * others, kWantedTasks), fewest), most);

  for (const int axis : plan.row_axes | std::views::reverse) {
    const Sym extent = max(domain[axis], 1);
    if (always_at_most(extent, band)) {
      band = max(band / extent, 1);
      continue;
    }
    // The parts are even, and whole tiles where they can be.
    const int unit = axis == plan.row_axes.back() ? plan.rows : 1;
    const Sym even = ceil_div(ceil_div(extent, ceil_div(extent, band)), unit) * unit;
    plan.task[axis] = max(min(even, most + unit), 1);
    band = max(band / extent, 1);
  }
}

/// The first axis whose points may share a tile. Where the static rows are enough, the free axes
/// outside them are batches, so a batch of one runs just as a static model does.
int first_row_axis(const Shape& domain, const Access& right, int lane_axis) {
  int64_t rows = 1;
  for (int axis = lane_axis; axis-- > 0;) {
    if (!domain[axis].is_constant()) return rows >= kEnoughRows ? axis + 1 : 0;
    if (!right.depends_on(Sym::axis(axis, domain[axis]))) rows *= domain[axis].value();
  }
  return 0;
}

/// A core draws more from memory through two streams than through one, but some draw less through
/// four. A strand has whole vectors.
int64_t count_strands(int64_t columns, int64_t lanes) {
  for (const int64_t strands : {2, 3}) {
    if (columns % (strands * lanes) == 0) return strands;
  }
  return 1;
}

/// Packs the right factor, and gives a long sum of weights its passes.
void choose_panels(Plan& plan, Kernel& kernel, Factors& factors, const Target& target,
                   bool shares_decoding, std::vector<PackedWeight>& packed_weights) {
  const DType dtype = reduction_of(factors.stage()).value().dtype();
  const int lane_axis = plan.lane_axis.value();
  const Sym extent = factors.stage().domain[lane_axis];
  Panel panel{std::min<int64_t>(int64_t{plan.lanes} * plan.vectors, extent.highest())};
  int pass_variables = 0;
  if (factors.right_is_weight() && extent.is_constant()) {
    const int64_t bytes =
        panel.columns * (shares_decoding ? size_of(dtype) : factors.right_element_bytes());
    const Sym rows = product(select_items(plan.task, plan.row_axes));
    const int64_t terms = std::max(target.l1_bytes / 2 / bytes, kLeastPassTerms);
    if (rows.highest() > plan.rows) pass_variables = factors.split_terms(terms).value_or(0);
    // A lone tile has no others to fetch for it.
    const Sym all_rows = product(select_items(factors.stage().domain, plan.row_axes));
    if (all_rows.lowest() <= plan.rows) panel.strands = count_strands(panel.columns, plan.lanes);
  }
  plan.stream = factors.pack_right(lane_axis, panel, packed_weights);
  if (shares_decoding) {
    const Shape extents = extents_of_leaves(factors.variables());
    const Sym terms = product(std::span(extents).subspan(pass_variables));
    plan.decoded_panel = kernel.add_buffer(Buffer::Role::Local,
                                           {dtype, {terms, int64_t{plan.lanes} * plan.vectors}});
  }
  if (pass_variables > 0)
    plan.passes = {pass_variables, kernel.add_buffer(Buffer::Role::Local, {dtype})};
}

std::vector<expr::Read> find_far_accesses(const Kernel& kernel, const Factors& factors,
                                          const Target& target) {
  const Stage& stage = factors.stage();
  std::vector<expr::Read> accesses{{stage.buffer, stage.position}};
  for (const expr::Read& read : reads_in(stage.value)) {
    if (read != factors.left() && read != factors.right()) accesses.push_back(read);
  }
  const auto has_variable = [](const Sym& index) {
    return any_leaf(index, [](const Atom& leaf) { return leaf.kind == Atom::Kind::Variable; });
  };
  std::erase_if(accesses, [&](const expr::Read& access) {
    const Buffer& buffer = kernel.buffers[access.buffer];
    return buffer.role == Buffer::Role::Local || buffer.type.dtype != stage.value.dtype() ||
           std::ranges::any_of(access.indices, has_variable) ||
           estimate(product(buffer.type.shape)) * size_of(buffer.type.dtype) < target.l2_bytes / 4;
  });
  return accesses;
}

/// The target as the choice of a tile should see it, without the registers that a step needs
/// besides its factors and its sums.
Target leaving_registers(Target target, const Dots& dots, bool adds_apart, int decoding_operands) {
  target.has_fma = target.has_fma && !adds_apart;
  // Without an extension, the products of pairs of bytes are joined by a multiplication with ones.
  const int ones = adds_apart && dots.terms == 4 ? 1 : 0;
  const int decoding = decoding_operands > 0 ? decoding_operands + 1 : 0;
  target.vector_registers -= std::min(ones + decoding, target.vector_registers / 3);
  return target;
}

Plan plan_outer_products(Kernel& kernel, Factors& factors, int lane_axis, Target target,
                         std::vector<PackedWeight>& packed_weights) {
  const Shape domain = factors.stage().domain;
  const Indices axes = axes_of(domain);
  Plan plan{.kind = "dense", .task = domain, .lane_axis = lane_axis, .lanes_outermost = true};
  plan.lanes = lanes_for(factors.stage().value.dtype(), target);
  factors.inline_decoding();
  plan.dots = factors.group_terms(target);

  const auto typical = [](const Sym& extent) { return std::max<int64_t>(estimate(extent), 1); };
  Problem problem{.columns = typical(domain[lane_axis]),
                  .terms = typical(terms_per_point(factors.stage())) / plan.dots.terms,
                  .lanes = plan.lanes};
  const Access right{factors.right().indices, {}};
  const int first_row = first_row_axis(domain, right, lane_axis);
  for (int axis = 0; axis < lane_axis; ++axis) {
    if (axis >= first_row && !right.depends_on(axes[axis])) {
      plan.row_axes.push_back(axis);
      problem.rows *= typical(domain[axis]);
    } else if (plan.row_axes.empty()) {
      plan.task[axis] = 1;
      if (domain[axis].is_constant()) problem.batches *= typical(domain[axis]);
    } else {
      problem.repeats *= typical(domain[axis]);
    }
  }
  problem.left_bytes = factors.bytes_read(factors.left(), plan.task);
  problem.left_is_local = is_local_map(kernel, factors.left().buffer);
  problem.right_is_weight = factors.right_is_weight();
  problem.right_bytes = factors.bytes_read(factors.right(), plan.task) *
                        factors.right_element_bytes() /
                        size_of(kernel.buffers[factors.right().buffer].type.dtype);

  // A lone cast costs a tile nothing. Any longer decoding is worth sharing between tiles.
  const bool shares_decoding = factors.decoding_operands() > 0 && !factors.has_guards() &&
                               domain[lane_axis].is_constant() && problem.rows > kFewRows;
  const bool adds_apart =
      is_integer(reduction_of(factors.stage()).value().dtype()) && !plan.dots.uses_extension;
  target = leaving_registers(target, plan.dots, adds_apart,
                             shares_decoding ? 0 : factors.decoding_operands());

  plan.fixed_cycles = problem.right_bytes / kFarBytesPerCycle;
  const Tile tile = choose_tile(problem.rows, problem.columns, plan.lanes, target);
  plan.rows = tile.rows;
  plan.vectors = tile.vectors;
  plan.registers_for_sums = registers_for_sums(tile.vectors, target);
  // Each size of tile would repeat the code for the terms that a free count leaves over.
  // LLVM would regroup a turn's integer additions into a tree, whose partial sums spill.
  plan.unroll = terms_per_point(factors.stage()).is_constant() && !adds_apart ? 4 : 1;
  const double compute = (block_cycles(problem.rows, problem.columns, tile, plan.lanes) *
                              static_cast<double>(problem.terms) +
                          epilogue_cycles(factors.stage(), target) *
                              static_cast<double>(problem.rows * problem.columns)) *
                         static_cast<double>(problem.repeats);
  if (!is_static(select_items(domain, plan.row_axes))) {
    choose_free_task(plan, domain, problem, target);
  } else if (!is_static(domain) ||
             std::max(compute, plan.fixed_cycles) * static_cast<double>(problem.batches) >=
                 kParallelCycles) {
    choose_task(plan, factors, problem, tile, target);
  } else {
    plan.task = domain;
  }

  // A copy at run time pays only if the factor is scattered, or is read by many tiles.
  if (problem.right_is_weight || plan.dots.terms > 1 || problem.rows > int64_t{8} * tile.rows ||
      stride_of(kernel, factors.right(), axes[lane_axis]) != Sym(1)) {
    choose_panels(plan, kernel, factors, target, shares_decoding, packed_weights);
  }
  plan.far_accesses = find_far_accesses(kernel, factors, target);
  return plan;
}

}  // namespace

std::optional<Plan> plan_contraction(Kernel& kernel, const Stage& stage, const Target& target,
                                     std::vector<PackedWeight>& packed_weights) {
  std::optional<Factors> factors = Factors::match(kernel, stage);
  if (!factors) return std::nullopt;
  const std::optional<int> lane_axis = innermost_axis(stage.domain);
  const Sym column = lane_axis ? Sym::axis(*lane_axis, stage.domain[*lane_axis]) : Sym(0);
  const bool right_varies = depends_on(factors->right().indices, column);
  const bool is_outer_product = right_varies && !depends_on(factors->left().indices, column);

  // A window can skip its missing taps. But a factor that must be computed is padded for free.
  if (!is_outer_product || factors->left_is_squeezed()) factors->inline_views();
  // A sum of squares, or any such product element by element, has nothing to reuse.
  if (factors->left().indices == factors->right().indices &&
      kernel.buffers[factors->right().buffer].role != Buffer::Role::Weight)
    return std::nullopt;
  if (is_outer_product || is_local_map(kernel, factors->left().buffer)) factors->pad_left();
  factors->inline_views();
  if (lane_axis && is_outer_product)
    return plan_outer_products(kernel, *factors, *lane_axis, target, packed_weights);

  Plan plan = plan_stage(kernel, factors->stage(), target);
  if (plan.kind == "window") plan.kind = "depthwise";
  if (plan.lane_axis && right_varies &&
      kernel.buffers[factors->right().buffer].role == Buffer::Role::Weight) {
    factors->pack_right(
        *plan.lane_axis,
        {std::min<int64_t>(int64_t{plan.lanes} * plan.vectors, column.highest() + 1)},
        packed_weights);
  }
  return plan;
}

}  // namespace ferrule::cpu
