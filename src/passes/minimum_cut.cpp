// A net becomes an arc that any flow between its members must take, and Dinic's method then finds a
// maximum flow. Nothing recurses, since a path may be as long as a model.
#include "passes/minimum_cut.hpp"

#include <algorithm>
#include <functional>

namespace ferrule {
namespace {

using Cost = CutProblem::Cost;

constexpr Cost kNothing{};
constexpr int kUnreached = -1;

void add(Cost& total, const Cost& amount) {
  std::ranges::transform(total, amount, total.begin(), std::plus());
}

Cost negated(Cost cost) {
  std::ranges::transform(cost, cost.begin(), std::negate());
  return cost;
}

}  // namespace

CutProblem::Vertex CutProblem::add_vertex(bool leans) {
  vertices_.push_back({leans});
  return static_cast<Vertex>(vertices_.size()) - 1;
}

void CutProblem::add_arc(Vertex tail, Vertex head, const Cost& capacity) {
  if (head == kSource || tail == kSink) return;
  if (tail == kSource) return add(vertices_[head].supply, capacity);
  if (head == kSink) return add(vertices_[tail].supply, negated(capacity));
  vertices_[tail].arcs.push_back(static_cast<int>(arcs_.size()));
  arcs_.push_back({head, capacity});
  vertices_[head].arcs.push_back(static_cast<int>(arcs_.size()));
  arcs_.push_back({tail});
}

void CutProblem::add_net(std::vector<Vertex> members, const Cost& cost) {
  std::ranges::sort(members);
  members.erase(std::ranges::unique(members).begin(), members.end());
  // A net that holds both the source and the sink costs the same in every cut.
  if (members.size() < 2 || members[1] == kSink) return;
  if (members.size() == 2) {
    add_arc(members[0], members[1], cost);
    add_arc(members[1], members[0], cost);
    return;
  }
  const Vertex entrance = add_vertex();
  const Vertex exit = add_vertex();
  add_arc(entrance, exit, cost);
  for (const Vertex member : members) {
    add_arc(member, entrance, cost);
    add_arc(exit, member, cost);
  }
}

std::vector<CutProblem::Vertex> CutProblem::reach(std::vector<Vertex> seeds,
                                                  std::vector<bool>& is_marked,
                                                  const auto& is_open) const {
  for (const Vertex seed : seeds) is_marked[seed] = true;
  for (size_t i = 0; i < seeds.size(); ++i) {
    for (const int arc : vertices_[seeds[i]].arcs) {
      const Vertex head = arcs_[arc].head;
      if (is_marked[head] || !is_open(arc)) continue;
      is_marked[head] = true;
      seeds.push_back(head);
    }
  }
  return seeds;
}

/// Finds each vertex's distance from a supply, and returns whether any supply can reach the sink.
bool CutProblem::assign_levels(const std::vector<Vertex>& group) {
  std::vector<Vertex> queue;
  for (const Vertex vertex : group) {
    State& state = vertices_[vertex];
    state.next_arc = 0;
    state.level = state.supply > kNothing ? 0 : kUnreached;
    if (state.level == 0) queue.push_back(vertex);
  }
  bool reaches_sink = false;
  for (size_t i = 0; i < queue.size(); ++i) {
    const State& tail = vertices_[queue[i]];
    reaches_sink = reaches_sink || tail.supply < kNothing;
    for (const int arc : tail.arcs) {
      State& head = vertices_[arcs_[arc].head];
      if (head.level != kUnreached || arcs_[arc].room == kNothing) continue;
      head.level = tail.level + 1;
      queue.push_back(arcs_[arc].head);
    }
  }
  return reaches_sink;
}

void CutProblem::augment(Vertex root, const std::vector<int>& path) {
  Cost& demand = vertices_[arcs_[path.back()].head].supply;
  Cost amount = std::min(vertices_[root].supply, negated(demand));
  for (const int arc : path) amount = std::min(amount, arcs_[arc].room);
  for (const int arc : path) {
    add(arcs_[arc].room, negated(amount));
    add(arcs_[arc ^ 1].room, amount);
  }
  add(vertices_[root].supply, negated(amount));
  add(demand, amount);
}

/// Sends a vertex's supply along paths that rise one level at a time, until none is left.
void CutProblem::drain(Vertex root) {
  std::vector<int> path;
  while (vertices_[root].supply > kNothing) {
    State& tip = vertices_[path.empty() ? root : arcs_[path.back()].head];
    if (tip.supply < kNothing) {
      augment(root, path);
      path.clear();
    } else if (tip.next_arc == tip.arcs.size()) {
      if (path.empty()) return;
      tip.level = kUnreached;
      path.pop_back();
    } else if (const Arc& arc = arcs_[tip.arcs[tip.next_arc]];
               arc.room > kNothing && vertices_[arc.head].level == tip.level + 1) {
      path.push_back(tip.arcs[tip.next_arc]);
    } else {
      ++tip.next_arc;
    }
  }
}

std::vector<bool> CutProblem::solve() && {
  const auto count = static_cast<Vertex>(vertices_.size());
  std::vector<bool> is_solved(count);
  for (Vertex first = 0; first < count; ++first) {
    if (is_solved[first]) continue;
    const std::vector<Vertex> group = reach({first}, is_solved, [](int) { return true; });
    while (assign_levels(group)) {
      for (const Vertex vertex : group) drain(vertex);
    }
  }

  // The minimum cuts are the sets that hold every supply, and no way out to the sink or elsewhere.
  std::vector<Vertex> demands;
  for (Vertex vertex = 0; vertex < count; ++vertex) {
    if (vertices_[vertex].supply < kNothing) demands.push_back(vertex);
  }
  std::vector<bool> is_with_sink(count);
  reach(demands, is_with_sink, [&](int arc) { return arcs_[arc ^ 1].room > kNothing; });

  std::vector<Vertex> seeds{kSource};
  for (Vertex vertex = 0; vertex < count; ++vertex) {
    const State& state = vertices_[vertex];
    if (state.supply > kNothing || (state.leans && !is_with_sink[vertex])) seeds.push_back(vertex);
  }
  std::vector<bool> is_with_source(count);
  reach(seeds, is_with_source, [&](int arc) { return arcs_[arc].room > kNothing; });
  return is_with_source;
}

}  // namespace ferrule
