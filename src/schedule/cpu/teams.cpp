#include "schedule/cpu/teams.hpp"

#include <algorithm>

namespace ferrule::cpu {
namespace {

/// An output may give up tasks to join a team, but not below this many.
constexpr int64_t kEnoughTasks = 4;
/// A free size at which the work that grows fastest is most of the work.
constexpr int64_t kLargeSize = 1 << 14;

Region slice_of(const Shape& domain, const Team::Cuts& cuts, const Region& task) {
  Region slice = Region::whole(domain);
  for (size_t axis = 0; axis < domain.size(); ++axis) {
    if (const std::optional<Team::Cut>& cut = cuts[axis]) {
      slice.origin[axis] = task.origin[cut->axis] * cut->scale;
      slice.extents[axis] = task.extents[cut->axis] * cut->scale;
      if (cut->is_ragged)
        slice.extents[axis] = min(slice.extents[axis], domain[axis] - slice.origin[axis]);
    }
  }
  return slice;
}

class TeamFormer {
 public:
  TeamFormer(const Kernel& kernel, const std::vector<Plan>& plans, const Target& target,
             loops::Builder& builder)
      : kernel_(kernel), plans_(plans), target_(target), builder_(builder) {}

  Teams run(const std::function<void(size_t)>& before_leading) {
    const size_t count = kernel_.stages.size();
    result_.is_whole.resize(count);
    for (size_t stage = count; stage-- > 0;) {
      const Stage& definition = kernel_.stages[stage];
      double repeated = 0;
      bool is_bulky = false;
      for (size_t team = 0; team < typical_.size(); ++team) {
        const std::optional<Region> region = typical_[team][stage] =
            region_needed(kernel_, stage, typical_[team]);
        if (!region) continue;
        const size_t leader = result_.all[team].leader;
        repeated += cycles_over(definition, region->extents, target_) *
                    static_cast<double>(tasks_of(leader));
        is_bulky =
            is_bulky || outweighs(stage, *region, leader) || outgrows(stage, *region, leader);
      }
      const double once = cycles_over(definition, definition.domain, target_);
      if (!is_output(stage) && !plans_[stage].leads && !is_bulky &&
          !is_too_repeated(repeated, once))
        continue;

      result_.is_whole[stage] = true;
      const std::optional<Team::Cuts> cuts = fit_to_next_team(stage);
      for (Regions& regions : typical_) regions[stage].reset();
      if (cuts) {
        Team& team = result_.all.back();
        team.members[stage] = *cuts;
        typical_.back()[stage] =
            slice_of(definition.domain, *cuts, typical_.back()[team.leader].value());
      } else {
        before_leading(stage);
        result_.all.push_back({stage});
        typical_.emplace_back(count)[stage] = typical_task(stage);
      }
    }
    std::ranges::reverse(result_.all);
    return std::move(result_);
  }

 private:
  bool is_output(size_t stage) const {
    return kernel_.buffers[kernel_.stages[stage].buffer].role == Buffer::Role::Output;
  }

  int64_t tasks_of(size_t stage) const {
    return estimate(product(task_counts(kernel_.stages[stage].domain, plans_[stage].task)));
  }

  /// Whether a task of a reduction would read more for these partial results than the cache holds.
  /// Their own tasks take the terms in the order of memory.
  bool outweighs(size_t stage, const Region& region, size_t leader) const {
    const Stage& partial = kernel_.stages[stage];
    const int64_t terms = estimate(product(region.extents) * terms_per_point(partial));
    return plans_[stage].kind == "reduce" && plans_[leader].kind == "reduce" &&
           terms * size_of(partial.value.dtype()) > target_.l2_bytes / 4 &&
           tasks_of(stage) > tasks_of(leader);
  }

  /// Whether, once some free size is large, repeating a stage would be most of what the tasks do.
  bool outgrows(size_t stage, const Region& region, size_t leader) const {
    const Shape& domain = kernel_.stages[leader].domain;
    return std::ranges::any_of(identity_order(kernel_.sizes), [&](int size) {
      const auto count = [&](const Shape& extents) {
        double points = 1;
        for (const Sym& extent : substitute(extents, leaf_to(kernel_size(size), kLargeSize)))
          points *= static_cast<double>(estimate(extent));
        return points;
      };
      const auto work = [&](size_t index, const Shape& extents) {
        return count(extents) * count({terms_per_point(kernel_.stages[index])});
      };
      const double repeated =
          work(stage, region.extents) * count(task_counts(domain, plans_[leader].task));
      return is_too_repeated(repeated, work(stage, kernel_.stages[stage].domain)) &&
             repeated > work(leader, domain);
    });
  }

  /// Stands for any whole task of a leader.
  Region typical_task(size_t leader) {
    Region task{{}, plans_[leader].task};
    const Shape& domain = kernel_.stages[leader].domain;
    for (size_t axis = 0; axis < domain.size(); ++axis) {
      const Sym& size = task.extents[axis];
      task.origin.push_back(
          size == domain[axis]
              ? 0
              : builder_.variable("probe", whole_tasks(domain, plans_[leader], axis)) * size);
    }
    return task;
  }

  /// Cuts that share an output out between the tasks of the team that runs next after it.
  std::optional<Team::Cuts> fit_to_next_team(size_t stage) const {
    const Stage& member = kernel_.stages[stage];
    if (typical_.empty() || !is_output(stage) || member.position != axes_of(member.domain) ||
        std::ranges::count(kernel_.stages, member.buffer, &Stage::buffer) > 1)
      return std::nullopt;
    const size_t leader = result_.all.back().leader;
    if (tasks_of(leader) < std::min(tasks_of(stage), kEnoughTasks)) return std::nullopt;
    const Shape& domain = kernel_.stages[leader].domain;
    const Region& task = typical_.back()[leader].value();
    const std::optional<Region>& needed = typical_.back()[stage];

    const std::optional<RaggedChunks>& ragged = plans_[leader].ragged;

    Team::Cuts cuts(member.domain.size());
    for (size_t axis = 0; axis < domain.size(); ++axis) {
      if (task.extents[axis] == domain[axis]) continue;
      // What the tasks read decides the axis. If they read none of it, any will do.
      const auto try_axis = [&](size_t own) {
        const Sym& extent = member.domain[own];
        const bool is_ragged = ragged && ragged->axis == axis && extent == ragged->total;
        Sym scale = extent == domain[axis] ? 1 : extent / domain[axis];
        if (is_ragged) scale = ragged->size;
        if (cuts[own] || !scale.is_constant() || (!is_ragged && scale * domain[axis] != extent) ||
            (needed && (needed->origin[own] != task.origin[axis] * scale ||
                        needed->extents[own] != task.extents[axis] * scale)))
          return false;
        cuts[own] = {axis, scale.value(), is_ragged};
        return true;
      };
      if (std::ranges::none_of(identity_order(cuts.size()), try_axis)) return std::nullopt;
    }
    return cuts;
  }

  const Kernel& kernel_;
  const std::vector<Plan>& plans_;
  const Target& target_;
  loops::Builder& builder_;
  Teams result_;                  ///< The last to run come first, until the end.
  std::vector<Regions> typical_;  ///< Of a task of each.
};

}  // namespace

Shape task_counts(const Shape& domain, const Shape& task) {
  Shape counts;
  for (size_t axis = 0; axis < domain.size(); ++axis)
    counts.push_back(task[axis] == domain[axis] ? 1 : ceil_div(domain[axis], task[axis]));
  return counts;
}

Sym whole_tasks(const Shape& domain, const Plan& plan, size_t axis) {
  return (domain[axis] - (plan.ragged && plan.ragged->axis == axis ? 1 : 0)) / plan.task[axis];
}

Teams form_teams(const Kernel& kernel, const std::vector<Plan>& plans, const Target& target,
                 loops::Builder& builder, const std::function<void(size_t)>& before_leading) {
  return TeamFormer(kernel, plans, target, builder).run(before_leading);
}

Regions regions_of_task(const Kernel& kernel, const Teams& teams, const Team& team,
                        const Region& task) {
  Regions regions(kernel.stages.size());
  regions[team.leader] = task;
  for (size_t stage = team.leader; stage-- > 0;) {
    if (const auto member = team.members.find(stage); member != team.members.end()) {
      regions[stage] = slice_of(kernel.stages[stage].domain, member->second, task);
    } else if (!teams.is_whole[stage]) {
      regions[stage] = region_needed(kernel, stage, regions);
    }
  }
  return regions;
}

}  // namespace ferrule::cpu
