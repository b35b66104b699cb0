#include "tests/harness/free_sizes.hpp"

#include <fmt/format.h>

#include "driver/pipeline.hpp"
#include "graph/evaluate.hpp"
#include "graph/verify.hpp"
#include "tests/harness/emulator.hpp"
#include "tests/harness/guarded_executor.hpp"
#include "tests/harness/schedules.hpp"

namespace ferrule::harness {
namespace {

std::string describe_run(const std::vector<Array>& inputs) {
  std::vector<std::string> shapes;
  shapes.reserve(inputs.size());
  for (const Array& input : inputs) shapes.push_back(to_string(shape_of(input.shape())));
  return fmt::format("on inputs of shapes {}", fmt::join(shapes, ", "));
}

/// The inputs, and the other nodes up to `last`, which is the output.
Graph start_of(const Graph& graph, NodeId last) {
  Graph part = graph.nested();
  std::vector<Value> copies(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (id <= last || node.is<Input>())
      copies[id] = part.add(node.primitive, select_items(copies, node.operands), node.type);
  }
  part.add_output("y", copies[last]);
  return part;
}

/// Nothing if the runtime refuses.
std::optional<std::vector<Array>> try_artifact(const CompiledModel& artifact,
                                               const std::vector<Array>& inputs) try {
  return run_artifact(artifact, inputs, 1);
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::optional<Sym> Assignment::operator()(const Atom& leaf) const {
  if (leaf.kind != Atom::Kind::Size) return std::nullopt;
  return values.at(Sym::size(leaf.name, leaf.number));
}

int64_t Assignment::value_of(const Sym& formula) const {
  return substitute(formula, std::cref(*this)).value();
}

std::optional<Case> specialise(const Graph& graph, const std::vector<Array>& inputs) {
  Assignment sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = graph[graph.inputs()[i]].type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      sizes.values[shape[axis]] = inputs[i].shape()[axis];
  }

  Case result{{}, inputs};
  const std::vector<bool> live = live_nodes(graph);
  std::vector<Value> copies(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!live[id] && !graph[id].is<Input>()) continue;
    const Node node = substitute(graph[id], std::cref(sizes));
    if (const auto* name = node.as<NameSize>()) {
      sizes.values[name->size] = name->formula.value();
    } else if (const auto* rule = node.as<Require>()) {
      if (std::ranges::min(extents_of(rule->conditions)) < 0) return std::nullopt;
    } else if (const auto* read = node.as<ReadSizes>()) {
      const Graph part = start_of(result.graph, copies[node.operands[0]].id());
      const Array numbers = evaluate(part, std::span(inputs).first(part.inputs().size())).front();
      for (int64_t i = 0; i < numbers.size(); ++i) {
        const int64_t number = element(numbers, i).as_integer();
        if (number < 0) return std::nullopt;
        sizes.values[read->sizes[i]] = number;
      }
    } else {
      copies[id] = result.graph.add(node.primitive, select_items(copies, node.operands), node.type);
    }
  }
  for (const Graph::Output& output : graph.outputs())
    result.graph.add_output(output.name, copies[output.node]);
  return result;
}

std::optional<std::string> find_fault(const FreeCase& example, const Target& target) {
  const Graph& graph = example.graph;
  verify(graph);
  std::string step = "compiling";
  try {
    std::optional<CompiledModel> folder;
    if (!is_emulated(target) && !target.gpu)
      folder = compile_graph(graph, target, {.executor = Executor::Vm, .format = Format::Tvm});
    const CompiledModel artifact = compile_graph(graph, target, {.executor = Executor::Vm});
    const Convolutions convolutions = convolutions_of(graph, target);
    for (const std::vector<Array>& inputs : example.runs) {
      step = describe_run(inputs);
      const std::optional<Case> run = specialise(graph, inputs);
      const auto expected =
          run ? expected_outputs(run->graph, inputs, convolutions) : std::vector<Expected>();
      const auto check = [&](const std::optional<std::vector<Array>>& outputs) {
        if (outputs.has_value() != run.has_value())
          fail("a check {}", run ? "fails for no reason" : "is missing");
        if (outputs) check_outputs(graph, *outputs, expected);
      };
      if (folder) {
        for (const Edge edge : {Edge::End, Edge::Start})
          check(run_guarded_bytecode(*folder, inputs, graph.outputs().size(), edge));
      } else {
        check(try_artifact(artifact, inputs));
      }
      step += ", as an artifact";
      if (run) check_outputs(graph, run_artifact(artifact, inputs, 3), expected);
    }
  } catch (const std::exception& error) {
    return step + ": " + error.what();
  }
  return std::nullopt;
}

FreeCase shrink(const FreeCase& example, const std::function<bool(const FreeCase&)>& fails) {
  const std::vector<bool> live = live_nodes(example.graph);
  for (NodeId id = 0; id < example.graph.size(); ++id) {
    const Node& node = example.graph[id];
    if (!live[id] || node.operands.empty() || is_control(node)) continue;
    FreeCase part{start_of(example.graph, id), example.runs};
    if (fails(part)) return part;
  }
  return example;
}

}  // namespace ferrule::harness
