// Plans each stage, and writes the parallel loops of the teams.
#include "schedule/cpu/schedule.hpp"

#include <algorithm>
#include <map>

#include "loops/elementary.hpp"
#include "loops/region.hpp"
#include "loops/value_ranges.hpp"
#include "schedule/cpu/boxes.hpp"
#include "schedule/cpu/chains.hpp"
#include "schedule/cpu/in_place.hpp"
#include "schedule/cpu/narrow_groups.hpp"
#include "schedule/cpu/nest.hpp"
#include "schedule/cpu/plan.hpp"
#include "schedule/cpu/roundings.hpp"
#include "schedule/cpu/sequential.hpp"
#include "schedule/cpu/streaming.hpp"
#include "schedule/cpu/teams.hpp"
#include "schedule/cpu/winograd.hpp"

namespace ferrule::cpu {
namespace {

using Scope = loops::Buffer::Scope;

/// The most that a user may ask for.
constexpr int64_t kMaxTileSide = 16;

class Scheduler {
 public:
  Scheduler(Kernel kernel, const Target& target, const Setting& setting)
      : kernel_(std::move(kernel)), target_(target), setting_(setting) {}

  Schedule run() {
    if (const std::optional<Node>& node = kernel_.sequential) {
      result_.function = declare_function(kernel_);
      emit_sequential(kernel_, target_, result_.function);
      result_.in_place = InPlaceAnalysis(kernel_).pairs();
      result_.kind = kind_of_sequential(*node);
      return std::move(result_);
    }
    // An extent of zero leaves nothing to do, and no size for a task along the free ones.
    if (std::ranges::all_of(kernel_.stages, is_empty, &Stage::domain)) {
      result_.function = declare_function(kernel_);
      result_.kind = "map";
      return std::move(result_);
    }
    for (Stage& stage : kernel_.stages)
      stage.value =
          cheapen_roundings(cheapen_conversions(expand_elementary_functions(stage.value)));
    streamed_ = choose_streamed_outputs(kernel_, target_, setting_);
    plan_stages();
    while (recompute_one()) plan_stages();
    for (size_t stage = 0; stage < plans_.size(); ++stage)
      plan_epilogue(plans_[stage], kernel_, kernel_.stages[stage], target_);
    plan_chains(kernel_, plans_, target_);
    teams_ =
        form_teams(kernel_, plans_, target_, builder_, [&](size_t stage) { offer_task(stage); });
    result_.function = declare_function(kernel_);

    Vectorizer vectorizer(kernel_, builder_);
    InPlaceAnalysis in_place(kernel_);
    for (const Team& team : teams_.all) emit_team(vectorizer, team, in_place);
    for (const Plan& plan : plans_) provide_for(plan.dots);
    result_.in_place = in_place.pairs();
    result_.function.body = builder_.finish();
    const Stage& slowest = *std::ranges::max_element(kernel_.stages, {}, [&](const Stage& stage) {
      return cycles_over(stage, stage.domain, target_);
    });
    result_.kind = plans_[&slowest - kernel_.stages.data()].kind;
    return std::move(result_);
  }

 private:
  void plan_stages() {
    // Contractions add and remove the stages of their factors, so they are planned first.
    const std::vector<Stage> original = kernel_.stages;
    std::vector<PlannedStage> planned;
    const auto is_same = [](const auto& a, const auto& b) {
      return a.buffer == b.buffer && a.position == b.position;
    };
    for (const Stage& stage : original) {
      if (!reduction_of(stage)) continue;
      const Stage current = *std::ranges::find_if(
          kernel_.stages, [&](const Stage& other) { return is_same(stage, other); });
      if (const auto plans = plan_winograd(kernel_, current, target_, result_.packed_weights)) {
        planned = joined(planned, *plans);
      } else if (const auto narrow =
                     plan_narrow_groups(kernel_, current, target_, result_.packed_weights)) {
        planned.push_back(*narrow);
      } else if (std::optional<Plan> plan =
                     plan_contraction(kernel_, current, target_, result_.packed_weights)) {
        planned.push_back({stage.buffer, stage.position, std::move(*plan)});
      }
    }
    has_contraction_ = !planned.empty();
    plans_.clear();
    for (const Stage& stage : kernel_.stages) {
      const auto found = std::ranges::find_if(
          planned, [&](const PlannedStage& entry) { return is_same(entry, stage); });
      plans_.push_back(found != planned.end() ? found->plan
                                              : plan_stage(kernel_, stage, target_, streamed_));
    }
  }

  /// A large map that no task can compute for itself would go out to memory and come back. It is
  /// cheaper for each of its readers to compute it again.
  bool recompute_one() {
    if (has_contraction_ || kernel_.stages.size() == 1) return false;
    loops::Builder trial;
    const Teams teams = form_teams(kernel_, plans_, target_, trial, [](size_t) {});
    for (size_t stage = kernel_.stages.size(); stage-- > 0;) {
      if (!teams.is_whole[stage] || !is_worth_recomputing(kernel_, stage, target_)) continue;
      inline_stage(kernel_, stage);
      return true;
    }
    return false;
  }

  void offer(size_t stage, std::string_view name, auto& value, int64_t most,
             std::string meaning) const {
    value = static_cast<std::remove_reference_t<decltype(value)>>(ferrule::offer(
        setting_.choose, kernel_, stage, {std::string(name), value, 1, most, std::move(meaning)}));
  }

  void offer_task(size_t stage) {
    const Shape& domain = kernel_.stages[stage].domain;
    for (size_t axis = 0; axis < domain.size() && is_static(domain); ++axis) {
      int64_t extent = plans_[stage].task[axis].value();
      offer(stage, fmt::format("task{}", axis), extent, domain[axis].value(),
            fmt::format("a task's extent along axis {} of {}", axis, to_string(domain)));
      plans_[stage].task[axis] = extent;
    }
  }

  /// A sweep follows the plan of its last stage.
  Plan plan_of(const Sweep& sweep) const {
    const size_t stage = sweep.members.back();
    Plan plan = plans_[stage];
    if (!plan.box.empty()) return plan;
    if (sweep.members.size() > 1)
      plan.vectors = plan.kind == "transpose" ? 1 : vectors_for_maps(sweep.stored, target_);
    offer(stage, "vectors", plan.vectors, kMaxTileSide, "vectors in a register tile");
    if (reduction_of(kernel_.stages[stage]) && plan.lane_axis) {
      if (!plan.row_axes.empty())
        offer(stage, "rows", plan.rows, kMaxTileSide, "rows in a register tile");
      offer(stage, "unroll", plan.unroll, kMaxTileSide, "terms in a turn of the innermost loop");
    }
    return plan;
  }

  /// The most that a size can be, whatever the loop variables in it are.
  Sym upper_bound(const Sym& size) const {
    const auto range_of = [&](const Atom& leaf) -> std::optional<Interval> {
      if (!leaf.is_index()) return std::nullopt;
      const auto found =
          leaf.kind == Atom::Kind::Variable ? longest_.find(leaf.number) : longest_.end();
      return Interval{0, found != longest_.end() ? found->second : leaf.extent() - 1};
    };
    const Sym most = max(interval_of(size, range_of).last, 0);
    return size.highest() <= estimate(most) ? size.highest() : most;
  }

  /// Makes a local buffer large enough for these extents. Threads need their own if any uses it in
  /// parallel.
  void reserve(int buffer, const Shape& extents, Scope scope) {
    loops::Buffer& memory = result_.function.buffers[buffer];
    Sym size = 1;
    for (const Sym& extent : extents) size *= upper_bound(extent);
    memory.type.shape = {memory.scope == Scope::Unused ? size : max(size, memory.type.shape[0])};
    memory.scope = std::max(memory.scope, scope);
  }

  void provide_for(const Dots& dots) {
    if (dots.uses_extension) result_.uses_dot_extension = true;
    if (dots.overread) result_.function.buffers[*dots.overread].type.shape[0] += dots.terms;
  }

  /// Gives a region of a stage its place in memory, unless it is part of an output.
  void hold(Vectorizer& vectorizer, size_t stage, Region region, Scope scope) {
    const int buffer = kernel_.stages[stage].buffer;
    if (result_.function.buffers[buffer].scope == Scope::Argument) return;
    if (!region.extents.empty()) region.extents.back() += plans_[stage].row_gap;
    reserve(buffer, region.extents, scope);
    vectorizer.hold(buffer, std::move(region));
  }

  void emit_team(Vectorizer& vectorizer, const Team& team, InPlaceAnalysis& in_place) {
    const size_t leader = team.leader;
    const Stage& stage = kernel_.stages[leader];
    hold(vectorizer, leader, Region::whole(stage.domain), Scope::Call);
    const Shape counts = task_counts(stage.domain, plans_[leader].task);
    const Scope scope = product(counts) == 1 ? Scope::Call : Scope::Thread;
    const auto body = [&](const Sym& task) {
      for_each_task_shape(leader, unflatten(task, counts), {}, [&](const Region& region) {
        emit_task(vectorizer, team, region, scope, in_place);
      });
    };
    builder_.parallel_loop("task", product(counts), body, surplus(leader));
    in_place.end_team();
  }

  /// With free sizes, only the run can tell whether the work is worth other threads.
  Sym surplus(size_t leader) const {
    const Stage& stage = kernel_.stages[leader];
    if (is_static(stage.domain) || plans_[leader].fixed_cycles >= kParallelCycles) return 0;
    const auto least =
        static_cast<int64_t>(kParallelCycles / cycles_with_producers(kernel_, stage, target_));
    const Sym terms = terms_per_point(stage);
    return product(stage.domain) * terms - Sym(least) * estimate(terms);
  }

  /// Along a static axis that tasks don't divide, the last task is shorter and has its own code.
  void for_each_task_shape(size_t leader, const Indices& task, const Region& partial,
                           const std::function<void(const Region&)>& body) {
    const size_t axis = partial.origin.size();
    if (axis == task.size()) return body(partial);
    const Sym& extent = kernel_.stages[leader].domain[axis];
    const Sym& size = plans_[leader].task[axis];
    const auto go_on = [&](const Sym& origin, const Sym& length) {
      for_each_task_shape(leader, task,
                          {joined(partial.origin, {origin}), joined(partial.extents, {length})},
                          body);
    };
    const auto origin_among = [&](const Sym& count) {
      return builder_.bind("tile", builder_.index(task[axis]), count) * size;
    };
    if (size == extent) return go_on(0, extent);
    if (!size.is_constant()) {
      // Variables keep the size's formula out of every address.
      const Sym origin = builder_.bind("start", builder_.index(task[axis] * size), extent);
      const Sym length =
          builder_.bind("length", builder_.index(min(size, extent - origin)), size.highest() + 1);
      if (!length.is_constant()) longest_[length.atom()->number] = min(size, extent);
      return go_on(origin, length);
    }
    if (!extent.is_constant()) {
      const Sym origin = origin_among(ceil_div(extent, size));
      return go_on(origin, size == 1 ? size : min(size, extent - origin));
    }
    const Sym whole = whole_tasks(kernel_.stages[leader].domain, plans_[leader], axis);
    builder_.branch(
        {whole - 1 - task[axis]}, [&] { go_on(origin_among(whole), size); },
        [&] { go_on(whole * size, extent - whole * size); });
  }

  void emit_task(Vectorizer& vectorizer, const Team& team, const Region& task, Scope scope,
                 InPlaceAnalysis& in_place) {
    const std::vector<Sweep> sweeps =
        gather_sweeps(kernel_, regions_of_task(kernel_, teams_, team, task), teams_.is_whole);
    in_place.add_task(sweeps);
    for (const Sweep& sweep : sweeps) {
      for (const size_t member : sweep.members) {
        const int buffer = kernel_.stages[member].buffer;
        if (teams_.is_whole[member] ||
            std::ranges::count(sweep.stored, buffer, &Stage::buffer) == 0)
          continue;
        hold(vectorizer, member, sweep.region, scope);
      }
      const Plan plan = plan_of(sweep);
      if (plan.passes) {
        reserve(
            plan.passes->buffer,
            joined(select_items(sweep.region.extents, plan.row_axes), {plan.vectors, plan.lanes}),
            scope);
      }
      if (const std::optional<int> buffer = plan.decoded_panel)
        reserve(*buffer, kernel_.buffers[*buffer].type.shape, scope);
      if (plan.long_epilogue)
        reserve(plan.long_epilogue->buffer, {plan.rows, plan.vectors, plan.lanes}, scope);
      (plan.box.empty() ? emit_nest : emit_boxes)(vectorizer, sweep.stored, plan, sweep.region);
    }
  }

  Kernel kernel_;
  const Target& target_;
  const Setting& setting_;
  std::set<int> streamed_;
  std::vector<Plan> plans_;
  bool has_contraction_ = false;
  Teams teams_;
  std::map<int, Sym> longest_;  ///< For each variable that holds a task's extent, by number.
  loops::Builder builder_;
  Schedule result_;
};

}  // namespace

Schedule schedule(Kernel kernel, const Target& target, const Setting& setting) {
  return Scheduler(std::move(kernel), target, setting).run();
}

}  // namespace ferrule::cpu
