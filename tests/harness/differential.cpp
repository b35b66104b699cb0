#include "tests/harness/differential.hpp"

#include <cstring>

#include "driver/pipeline.hpp"
#include "ferrule/runtime.hpp"
#include "graph/evaluate.hpp"
#include "graph/verify.hpp"
#include "tests/harness/emulator.hpp"
#include "tests/harness/guarded_executor.hpp"
#include "tests/harness/reference.hpp"
#include "tests/harness/schedules.hpp"

namespace ferrule::harness {
namespace {

CompiledModel compile(const Graph& graph, const Target& target, Format format) {
  return compile_graph(graph, target, {.format = format});
}

std::vector<Array> copies_of(const std::vector<Array>& arrays) {
  std::vector<Array> copies;
  for (const Array& array : arrays)
    std::ranges::copy(array.bytes(),
                      copies.emplace_back(array.dtype(), array.shape()).bytes().begin());
  return copies;
}

/// The part of a case that computes `outputs`, with an input in place of the node `cut`.
Case extract(const Case& example, const std::vector<Graph::Output>& outputs, NodeId cut = -1) {
  Graph whole = example.graph;
  const size_t first = whole.outputs().size();
  std::vector<bool> needed(whole.size());
  for (const Graph::Output& output : outputs) needed[output.node] = true;
  std::vector<NodeId> leaves;
  for (NodeId id = whole.size(); id-- > 0;) {
    if (!needed[id]) continue;
    if (id == cut || whole[id].is<Input>()) {
      leaves.push_back(id);
      whole.add_output("", {whole, id});
    } else {
      for (const NodeId operand : whole[id].operands) needed[operand] = true;
    }
  }
  const std::vector<Array> values = evaluate(whole, example.inputs);

  Case part;
  std::vector<Value> copies(whole.size());
  for (NodeId id = 0; id < whole.size(); ++id) {
    if (!needed[id]) continue;
    if (!leaves.empty() && leaves.back() == id) {
      leaves.pop_back();
      copies[id] = part.graph.add_input(fmt::format("x{}", part.inputs.size()), whole[id].type);
      part.inputs.push_back(values[first + leaves.size()]);
    } else {
      copies[id] = part.graph.add(whole[id].primitive, select_items(copies, whole[id].operands),
                                  whole[id].type);
    }
  }
  for (const Graph::Output& output : outputs)
    part.graph.add_output(output.name, copies[output.node]);
  return part;
}

}  // namespace

std::vector<Array> run_artifact(const CompiledModel& artifact, const std::vector<Array>& inputs,
                                int threads) {
  if (const Target target = find_target(artifact.summary.target); is_emulated(target))
    return run_emulated(artifact.library, target, inputs, threads);
  std::vector<DLTensor> tensors;
  for (const Array& input : inputs) {
    tensors.push_back(tensor_view(reinterpret_cast<char*>(input.bytes().data()), input.shape()));
    tensors.back().dtype = to_dlpack(input.dtype());
  }
  std::vector<Array> outputs;
  for (const Tensor& result : Model::load_bytes(artifact.library, {threads}).run(tensors)) {
    const Array& output = outputs.emplace_back(
        from_dlpack(result.dtype()).value(), Extents(result.shape().begin(), result.shape().end()));
    std::ranges::copy(result.bytes(), output.bytes().begin());
  }
  return outputs;
}

void check_outputs(const Graph& graph, const std::vector<Array>& outputs,
                   const std::vector<Expected>& expected) {
  if (outputs.size() != expected.size()) fail("there are {} outputs", outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const auto difference = find_difference(outputs[i], expected[i]))
      fail("output '{}' {}", graph.outputs()[i].name, *difference);
  }
}

std::optional<std::string> find_fault(const Case& example, const Target& target) {
  verify(example.graph);
  const std::vector<Expected> expected =
      expected_outputs(example.graph, example.inputs, convolutions_of(example.graph, target));
  const auto check = [&](const std::vector<Array>& outputs) {
    check_outputs(example.graph, outputs, expected);
  };

  std::string step = "compiling";
  try {
    if (!is_emulated(target) && !target.gpu) {
      const CompiledModel folder = compile(example.graph, target, Format::Tvm);
      for (const Edge edge : {Edge::End, Edge::Start}) {
        step = edge == Edge::End ? "with guards after buffers" : "with guards before buffers";
        check(run_guarded(folder, example, edge));
      }
    }
    step = "compiling the artifact";
    const CompiledModel artifact = compile(example.graph, target, Format::Artifact);
    for (const int threads : {1, 3}) {
      step = fmt::format("on the runtime with threads = {}", threads);
      const std::vector<Array> inputs = copies_of(example.inputs);
      check(run_artifact(artifact, inputs, threads));
      if (inputs != example.inputs) fail("an input has changed");
    }
  } catch (const std::exception& error) {
    return step + ": " + error.what();
  }
  return std::nullopt;
}

std::vector<Array> compile_and_run(const Case& example, const Target& target) {
  return run_artifact(compile(example.graph, target, Format::Artifact), example.inputs, 1);
}

Case shrink(Case example, const std::function<bool(const Case&)>& fails) {
  const auto adopt = [&](Case smaller) {
    if (!fails(smaller)) return false;
    example = std::move(smaller);
    return true;
  };
  adopt(extract(example, example.graph.outputs()));
  for (NodeId id = 0; id < example.graph.size(); ++id) {
    if (!example.graph[id].operands.empty() && adopt(extract(example, {{"y", id}}))) break;
  }
  // Counting from the end is stable, since a cut removes only earlier nodes.
  for (int from_end = 2; from_end <= example.graph.size(); ++from_end) {
    const NodeId id = example.graph.size() - from_end;
    if (!example.graph[id].operands.empty()) adopt(extract(example, example.graph.outputs(), id));
  }
  return example;
}

std::vector<Target> runnable_targets() {
  const Target native = find_target("native");
  const auto variant = [&](int vector_bytes, int registers, int64_t l1_bytes, int64_t l2_bytes) {
    Target target = native;
    target.vector_bytes = vector_bytes;
    target.vector_registers = registers;
    target.l1_bytes = l1_bytes;
    target.l2_bytes = l2_bytes;
    target.shared_cache_bytes = l2_bytes;
    return target;
  };
  return {native,
          find_target(native.architecture == Architecture::X86_64 ? "x86-64-v2" : "aarch64"),
          variant(16, 32, 2 << 10, 8 << 10), variant(64, 32, 32 << 10, 1 << 20),
          variant(32, 8, 1 << 10, 4 << 10)};
}

std::string describe(const Target& target) {
  return fmt::format("{} with {} vectors of {} bytes and caches of {} and {} bytes", target.name,
                     target.vector_registers, target.vector_bytes, target.l1_bytes,
                     target.l2_bytes);
}

}  // namespace ferrule::harness
