#include "schedule/cpu/chains.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "loops/region.hpp"
#include "schedule/cpu/core_model.hpp"
#include "schedule/cpu/teams.hpp"

namespace ferrule::cpu {
namespace {

/// Bounds the search, which tries each band with each strip.
constexpr size_t kMaxStrips = 6;

/// A Winograd convolution's products, which have gaps between their rows, are planned already.
bool is_link(const Kernel& kernel, const Stage& stage, const Plan& plan) {
  return kernel.buffers[stage.buffer].role == Buffer::Role::Local && plan.row_gap == 0 &&
         (plan.kind == "dense" || plan.kind == "depthwise" || plan.kind == "winograd");
}

class ChainPlanner {
 public:
  ChainPlanner(const Kernel& kernel, std::vector<Plan>& plans, const Target& target)
      : kernel_(kernel), plans_(plans), target_(target) {
    for (size_t stage = 0; stage < plans.size(); ++stage) {
      if (is_link(kernel, kernel.stages[stage], plans[stage])) links_.push_back(stage);
    }
  }

  void run() {
    if (links_.empty() || kernel_.stages.back().domain.empty()) return;
    for (const size_t link : links_) plans_[link].leads = true;
    for (size_t stage = 0; stage < plans_.size(); ++stage) {
      if (kernel_.buffers[kernel_.stages[stage].buffer].role == Buffer::Role::Output) commit(stage);
    }
  }

 private:
  /// A way to compute a stage and all that it needs.
  struct Option {
    double cycles = HUGE_VAL;
    Shape task;
    std::vector<size_t> taken;  ///< The links that its tasks compute.
    std::vector<size_t> left;   ///< The links that they read from memory.
  };

  /// A free batch counts as one, and other free sizes as typical ones.
  int64_t typical(const Sym& extent) const {
    const Sym& batch = kernel_.stages.back().domain.front();
    return estimate(is_size(batch) ? substitute(extent, leaf_to(batch, 1)) : extent);
  }

  double points_in(const Shape& extents) const {
    return static_cast<double>(typical(product(extents)));
  }

  void commit(size_t leader) {
    const Option option = best_for(leader);
    plans_[leader].task = option.task;
    for (const size_t link : option.taken) plans_[link].leads = false;
    for (const size_t link : option.left) commit(link);
  }

  const Option& best_for(size_t leader) {
    if (const auto known = best_.find(leader); known != best_.end()) return known->second;
    const Shape& domain = kernel_.stages[leader].domain;
    if (!is_static({domain.begin() + 1, domain.end()})) {
      // These are attention's scores, which grow with the square of a free length. The task's rows
      // are a formula already.
      const int columns = plans_[leader].lane_axis.value_or(static_cast<int>(domain.size()) - 1);
      return best_[leader] =
                 evaluate(leader, with_extent(plans_[leader].task, columns, domain[columns]), 0);
    }
    Option best = evaluate(leader, plans_[leader].task, leader);
    if (!best.left.empty() && plans_[leader].box.empty()) {
      for (const size_t first : links_) {
        if (first >= leader) break;
        for (const Shape& task : tasks_to_try(leader, first)) {
          Option option = evaluate(leader, task, first);
          if (!option.taken.empty() && option.cycles < best.cycles) best = std::move(option);
        }
      }
    }
    return best_[leader] = std::move(best);
  }

  /// Bands of whole rows, each with strips of whole panels.
  std::vector<Shape> tasks_to_try(size_t leader, size_t first) const {
    const Shape& domain = kernel_.stages[leader].domain;
    const std::optional<int> lane_axis = plans_[leader].lane_axis;
    if (!lane_axis || !domain[*lane_axis].is_constant()) return {};
    std::vector<int64_t> strips{domain[*lane_axis].value()};
    if (plans_[leader].kind != "dense") {
      int64_t unit = plans_[leader].lanes;
      for (const size_t link : links_) {
        if (link >= first && link < leader) unit = std::lcm(unit, panel_of(plans_[link]));
      }
      strips = block_sizes(strips.front(), unit);
      if (strips.size() > kMaxStrips)
        strips.erase(strips.begin() + 1, strips.end() - (kMaxStrips - 1));
    }

    std::vector<Shape> tasks;
    Shape task = domain;
    // The last axis of a window's rows stays whole, so that the tiles at its ends know their
    // places.
    const int axes = *lane_axis - (plans_[leader].kind == "dense" || *lane_axis < 2 ? 0 : 1);
    for (int axis = 0; axis < axes; ++axis) {
      for (const int64_t size : block_sizes(typical(domain[axis]), 1)) {
        task[axis] = size;
        for (const int64_t strip : strips) tasks.push_back(with_extent(task, *lane_axis, strip));
      }
    }
    return tasks;
  }

  static int64_t panel_of(const Plan& plan) { return int64_t{plan.lanes} * plan.vectors; }

  /// Tasks of `leader` that take in the links from `first` on.
  Option evaluate(size_t leader, const Shape& task, size_t first) {
    const Shape& domain = kernel_.stages[leader].domain;
    const Shape counts = task_counts(domain, task);
    const double tasks = points_in(counts);
    Regions regions(plans_.size());
    Region& own = regions[leader].emplace(Region{{}, task});
    for (size_t axis = 0; axis < domain.size(); ++axis) {
      const Sym number = Sym::variable("task", static_cast<int>(axis), domain[axis] / task[axis]);
      own.origin.push_back(counts[axis] == 1 ? 0 : number * task[axis]);
    }

    Option option{.cycles = 0, .task = task};
    double compute = cycles_of(leader, task);
    double local_bytes = 0;
    for (size_t stage = leader; stage-- > 0;) {
      const std::optional<Region> region = region_needed(kernel_, stage, regions);
      if (!region || kernel_.buffers[kernel_.stages[stage].buffer].role != Buffer::Role::Local)
        continue;
      if (std::ranges::count(links_, stage) > 0) {
        const bool is_taken = stage >= first && can_run_in(plans_[stage], *region);
        (is_taken ? option.taken : option.left).push_back(stage);
        if (!is_taken) continue;
      } else if (const double once = cycles_of(stage, kernel_.stages[stage].domain);
                 plans_[stage].leads ||
                 is_too_repeated(cycles_of(stage, region->extents) * tasks, once)) {
        option.cycles += once + shared_cycles(stage) + kLaunchCycles;
        continue;
      }
      regions[stage] = region;
      compute += cycles_of(stage, region->extents);
      local_bytes += bytes_of(kernel_.stages[stage].buffer, region->extents);
    }

    // A shorter last task takes less time, but doubles the code.
    const double whole_tasks = points_in(domain) / points_in(task);
    const double busy = (compute + spill_cycles(local_bytes, target_)) * (whole_tasks + tasks) / 2 +
                        traffic_cycles(regions, tasks, local_bytes);
    option.cycles += busy * (1 + idle_share(tasks)) + tasks * kTaskOverheadCycles + kLaunchCycles;
    for (const size_t link : option.left)
      option.cycles += best_for(link).cycles + shared_cycles(link);
    return option;
  }

  /// Vectors must not straddle the panels of packed weights, and boxes keep tasks of their own.
  static bool can_run_in(const Plan& plan, const Region& region) {
    return plan.box.empty() && plan.lane_axis &&
           region.origin[*plan.lane_axis] % panel_of(plan) == 0;
  }

  double bytes_of(int buffer, const Shape& extents) const {
    return points_in(extents) * size_of(kernel_.buffers[buffer].type.dtype);
  }

  /// The time to write a stage out for other tasks, and for them to wait for what L2 has lost.
  double shared_cycles(size_t stage) const {
    const double bytes = bytes_of(kernel_.stages[stage].buffer, kernel_.stages[stage].domain);
    return bytes / kCopiedBytesPerCycle + 2 * spill_cycles(bytes, target_);
  }

  double cycles_of(size_t index, const Shape& extents) const {
    const Stage& stage = kernel_.stages[index];
    const Plan& plan = plans_[index];
    const double points = points_in(extents);
    if (plan.kind != "dense" || points == 0) return cycles_per_point(stage, target_) * points;
    const int64_t rows = typical(product(select_items(extents, plan.row_axes)));
    const int64_t columns = typical(extents[plan.lane_axis.value()]);
    const int64_t steps = typical(terms_per_point(stage)) / plan.dots.terms + kTileOverheadTerms;
    return block_cycles(rows, columns, {plan.rows, plan.vectors}, plan.lanes) * points /
           static_cast<double>(rows * columns) * static_cast<double>(steps);
  }

  /// The time to read what the tasks do not compute. A thread fetches what stays in L2 only once.
  double traffic_cycles(const Regions& regions, double tasks, double local_bytes) const {
    std::map<int, double> read;  // The bytes of each buffer that a task reads.
    for (size_t stage = 0; stage < regions.size(); ++stage) {
      const std::optional<Region>& region = regions[stage];
      if (!region) continue;
      for_each_node(kernel_.stages[stage].value, [&](const Expr& node) {
        const auto* access = node.as<expr::Read>();
        if (access == nullptr) return;
        const std::optional<size_t> producer = stage_of_local(kernel_, access->buffer);
        if (producer && regions[*producer]) return;
        Shape extents;
        for (const Sym& index : access->indices) {
          const Interval range = range_of_index(index, *region);
          extents.push_back(range.last - range.first + 1);
        }
        read[access->buffer] = std::max(read[access->buffer], bytes_of(access->buffer, extents));
      });
    }
    double touched = local_bytes;
    for (const auto& [buffer, part] : read) touched += part;
    const bool stays = touched <= static_cast<double>(target_.l2_bytes);
    double bytes = 0;
    for (const auto& [buffer, part] : read) {
      const double all = bytes_of(buffer, kernel_.buffers[buffer].type.shape);
      bytes += stays ? std::min(part * tasks, all * kTypicalThreads) : part * tasks;
    }
    return bytes / kCopiedBytesPerCycle;
  }

  const Kernel& kernel_;
  std::vector<Plan>& plans_;
  const Target& target_;
  std::vector<size_t> links_;
  std::map<size_t, Option> best_;  ///< By the stage that leads.
};

}  // namespace

void plan_chains(const Kernel& kernel, std::vector<Plan>& plans, const Target& target) {
  ChainPlanner(kernel, plans, target).run();
}

}  // namespace ferrule::cpu
