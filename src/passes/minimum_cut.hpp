// Divides the vertices of a hypergraph between two sides, so that the nets which span both cost the
// least.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace ferrule {

class CutProblem {
 public:
  using Vertex = int;
  /// Costs add term by term, and a term counts only where all before it are equal.
  using Cost = std::array<int64_t, 4>;

  /// The two vertices whose sides are given.
  static constexpr Vertex kSource = 0;
  static constexpr Vertex kSink = 1;

  /// Where it costs nothing, a vertex that `leans` joins the source, and any other the sink.
  Vertex add_vertex(bool leans = false);
  /// `cost` is paid once, unless all the members are on one side.
  void add_net(std::vector<Vertex> members, const Cost& cost);

  /// For each vertex, whether it is on the source's side. The work grows with the size of each
  /// connected group of vertices, and groups do not connect through the source or the sink.
  std::vector<bool> solve() &&;

 private:
  /// Arcs come in pairs, so the reverse of arc `a` is `a ^ 1`.
  struct Arc {
    Vertex head = 0;
    Cost room{};  ///< What more it can carry.
  };

  /// The arcs that join a vertex to the source and the sink are kept as its `supply`.
  struct State {
    bool leans = false;
    Cost supply{};  ///< Negative if it can pass more to the sink.
    std::vector<int> arcs;
    int level = 0;
    size_t next_arc = 0;
  };

  void add_arc(Vertex tail, Vertex head, const Cost& capacity);
  /// Marks and lists what the seeds lead to, by arcs that pass a test.
  std::vector<Vertex> reach(std::vector<Vertex> seeds, std::vector<bool>& is_marked,
                            const auto& is_open) const;
  bool assign_levels(const std::vector<Vertex>& group);
  void drain(Vertex root);
  void augment(Vertex root, const std::vector<int>& path);

  std::vector<State> vertices_{2};
  std::vector<Arc> arcs_;
};

}  // namespace ferrule
