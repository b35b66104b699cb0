// Value numbering: a node that equals an earlier one, over the same operands, becomes that one.
#include <string_view>
#include <unordered_map>

#include "passes/passes.hpp"
#include "passes/rewrite.hpp"
#include "support/hash.hpp"
#include "support/overloaded.hpp"

namespace ferrule {
namespace {

size_t hash_of(const Rewrite& step) {
  size_t hash = step.node.primitive.index();
  const auto add = [&](std::span<const Sym> values) {
    for (const Sym& value : values) hash = combine_hash(hash, value.hash());
  };
  for (const Value operand : step.operands) hash = combine_hash(hash, operand.id());
  add(step.node.type.shape);
  match(
      step.node.primitive,
      [&](const Constant& constant) {
        const std::span<const std::byte> bytes = constant.value.bytes();
        hash = combine_hash(hash, std::hash<std::string_view>()(
                                      {reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
      },
      [&](const Map& map) { hash = combine_hash(hash, map.body.hash()); },
      [&](const View& view) { add(view.access.indices); },
      [&](const Reduce& reduce) { add(reduce.access.indices); },
      [&](const Extern& call) {
        hash = combine_hash(hash, std::hash<std::string>()(call.function->symbol));
      },
      [&](const Require& require) { add(require.conditions); },
      [&](const NameSize& name) { add({&name.size, 1}); }, [](const auto&) {});
  return hash;
}

bool computes_the_same(Value candidate, const Rewrite& step) {
  const Node& node = candidate.node();
  return std::ranges::equal(node.operands, step.operands, {}, {}, &Value::id) &&
         node.type == step.node.type && node.primitive == step.node.primitive;
}

}  // namespace

Graph eliminate_common_nodes(const Graph& graph) {
  std::unordered_map<size_t, std::vector<Value>> seen;
  return rewrite(graph, [&](const Rewrite& step) {
    if (step.node.is<Allocate>()) return step.keep();
    std::vector<Value>& candidates = seen[hash_of(step)];
    for (const Value candidate : candidates) {
      if (computes_the_same(candidate, step)) return candidate;
    }
    return candidates.emplace_back(step.keep());
  });
}

}  // namespace ferrule
