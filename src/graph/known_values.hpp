// What is known of a tensor's contents while its graph is being built. Importers ask it for the
// operands that must be known at compile time: the target of a reshape, a list of axes.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/region.hpp"

namespace ferrule {

/// Answers are remembered, so all the questions about one graph cost one pass over it.
class KnownValues {
 public:
  explicit KnownValues(const Graph& graph) : graph_(graph) {}
  /// What is known of a value around a region is known of the input that captures it.
  KnownValues(Region& region, KnownValues& outer)
      : graph_(region.graph()), region_(&region), outer_(&outer) {}

  /// The contents, if they depend on no input and no free size, and are not vast.
  std::optional<Array> constant(Value value);

  /// The elements of a small integer or bool tensor, in terms of the model's free sizes. This sees
  /// through the chains of Shape, Gather and Concat that exporters write.
  std::optional<std::vector<Sym>> symbolic(Value value);

  /// The elements of an integer tensor of static shape, in any case: those that depend on data are
  /// read into new sizes called `name`, once.
  std::vector<Sym> integers(Value value, const std::string& name);

 private:
  struct Facts {
    std::optional<Array> constant;
    std::vector<std::optional<Sym>> symbolic;  ///< Empty unless the tensor is small.
  };

  Facts& facts_of(NodeId id);
  Facts derive(const Node& node);
  /// Charges the work to the whole model, unless it is over the limit.
  bool afford(int64_t steps);

  const Graph& graph_;
  const Region* region_ = nullptr;
  KnownValues* outer_ = nullptr;
  std::unordered_map<NodeId, Facts> facts_;
  int64_t spent_ = 0;
};

}  // namespace ferrule
