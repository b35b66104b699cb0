#include "schedule/gpu/teams.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace ferrule::gpu {
namespace {

constexpr size_t kMaxBundleStages = 16;
/// How far back a stage looks for a team, which keeps the search linear.
constexpr size_t kMaxTeamsTried = 8;

class TeamFormer {
 public:
  explicit TeamFormer(const Planning& planning) : planning_(planning), kernel_(planning.kernel) {}

  std::vector<Team> run() {
    std::set<int> read;
    std::set<size_t> in_attention;
    for (size_t stage = 0; stage < kernel_.stages.size(); ++stage) {
      read.merge(buffers_read(kernel_.stages[stage].value));
      if (const std::optional<Attention> plan = match_attention(planning_, stage)) {
        std::vector<size_t> stages{plan->scores.stage};
        for (const Attention::Part& total : plan->totals) stages.push_back(total.stage);
        in_attention.insert(stages.begin(), stages.end());
        attentions_.emplace(stage, Team{joined(stages, {stage}), *plan});
      }
    }
    // The maps that nothing reads come last, when every team that they might join is known.
    std::vector<size_t> last;
    for (size_t stage = 0; stage < kernel_.stages.size(); ++stage) {
      if (in_attention.contains(stage)) continue;
      const Stage& definition = kernel_.stages[stage];
      read.contains(definition.buffer) || reduction_of(definition) ? add(stage)
                                                                   : last.push_back(stage);
    }
    std::for_each(last.rbegin(), last.rend(), [&](size_t stage) { add(stage); });
    for (Team& team : teams_) {
      if (auto* maps = std::get_if<Maps>(&team.plan)) {
        for (Bundle& bundle : maps->bundles) choose_lanes(planning_, bundle);
      }
    }
    return std::move(teams_);
  }

 private:
  std::set<int> buffers_of(size_t stage) const {
    std::set<int> buffers = buffers_read(kernel_.stages[stage].value);
    buffers.insert(kernel_.stages[stage].buffer);
    return buffers;
  }

  void add(size_t stage) {
    const size_t team = team_for(stage);
    buffers_.resize(teams_.size());
    buffers_[team].merge(buffers_of(stage));
    size_t& ready = ready_[kernel_.stages[stage].buffer];
    ready = std::max(ready, team + 1);
  }

  size_t start(Team team) {
    teams_.push_back(std::move(team));
    return teams_.size() - 1;
  }

  size_t team_for(size_t stage) {
    const Stage& definition = kernel_.stages[stage];
    if (attentions_.contains(stage)) return start(attentions_.at(stage));
    if (const std::optional<Product> product = match_product(definition))
      return start({{stage}, plan_dense(planning_, stage, *product)});
    const bool is_map = !reduction_of(definition);
    if (const std::optional<Transpose> transpose =
            is_map ? match_transpose(planning_, stage) : std::nullopt)
      return start({{stage}, *transpose});

    // The first team at whose start all that the stage reads is in memory.
    size_t ready = 0;
    for (const expr::Read& read : reads_in(definition.value))
      ready = std::max(ready, ready_[read.buffer]);
    for (size_t team = teams_.size();
         team > 0 && team >= ready && team + kMaxTeamsTried > teams_.size(); --team) {
      if (joins(team - 1, stage, is_map && team > ready)) return team - 1;
    }
    if (!is_map) return start({{stage}, lead_rows(planning_, stage)});
    auto* maps = teams_.size() > ready ? std::get_if<Maps>(&teams_.back().plan) : nullptr;
    if (maps == nullptr || !has_room(teams_.size() - 1, stage))
      return start({{stage}, Maps{{{{stage}}}}});
    maps->bundles.push_back({{stage}});
    teams_.back().stages.push_back(stage);
    return teams_.size() - 1;
  }

  bool has_room(size_t team, size_t stage) const {
    std::set<int> buffers = buffers_of(stage);
    buffers.insert(buffers_[team].begin(), buffers_[team].end());
    return buffers.size() <= kMaxBuffers && teams_[team].stages.size() < kMaxBuffers;
  }

  bool joins(size_t team, size_t stage, bool is_ready_map) {
    if (!has_room(team, stage)) return false;
    if (auto* rows = std::get_if<Rows>(&teams_[team].plan)) {
      if (!join(*rows, kernel_, stage)) return false;
    } else {
      auto* maps = std::get_if<Maps>(&teams_[team].plan);
      if (maps == nullptr || !is_ready_map) return false;
      const auto bundle = std::ranges::find_if(maps->bundles, [&](const Bundle& other) {
        return other.stages.size() < kMaxBundleStages &&
               product(kernel_.stages[other.stages.front()].domain) ==
                   product(kernel_.stages[stage].domain);
      });
      if (bundle == maps->bundles.end()) return false;
      bundle->stages.push_back(stage);
    }
    teams_[team].stages.push_back(stage);
    return true;
  }

  const Planning& planning_;
  const Kernel& kernel_;
  std::map<size_t, Team> attentions_;  ///< By their last stages.
  std::vector<Team> teams_;
  std::vector<std::set<int>> buffers_;  ///< That each team touches.
  std::map<int, size_t> ready_;  ///< For each buffer, the team after the last that writes it.
};

}  // namespace

std::vector<Team> form_teams(const Planning& planning) { return TeamFormer(planning).run(); }

}  // namespace ferrule::gpu
