// The calls and branches that are under way are a stack of frames, not of C++ calls, so all that
// remains to be built is a value that can be copied. An If whose results differ in rank needs that:
// no kernel can read them, so what follows it is built in both of its branches.
#include "import/onnx/walk.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <deque>

#include "ferrule/unbound_inputs.hpp"
#include "graph/control.hpp"
#include "graph/lists.hpp"
#include "import/onnx/census.hpp"
#include "import/onnx/definitions.hpp"
#include "import/onnx/external.hpp"
#include "import/onnx/operators.hpp"
#include "import/onnx/precision.hpp"
#include "import/onnx/scope.hpp"
#include "import/onnx/site.hpp"
#include "import/onnx/survey.hpp"
#include "import/onnx/unknown.hpp"

namespace ferrule::onnx {
namespace {

using Operands = std::vector<std::optional<Value>>;

/// A graph or a function that is being built.
struct Frame {
  std::span<const NodeRecord> nodes;  ///< Those that remain, from the one under way.
  std::span<const std::string> outputs;
  Scope scope;
  std::optional<Precision> precision;  ///< Of the operator that a function defines.
  std::function<void(const std::string&, Value)> observe;  ///< If set, sees each result.
};

/// The node under way in each frame is the call or the If that the next one stands for.
using Frames = std::deque<Frame>;

Frame enter(const GraphRecord& graph, const Scope& outer, const Values& arguments) {
  if (arguments.size() != graph.inputs.size())
    reject("its subgraph has {} inputs, but must have {}", graph.inputs.size(), arguments.size());
  Frame frame{graph.nodes, graph.outputs, outer.for_subgraph(graph)};
  for (size_t i = 0; i < arguments.size(); ++i) frame.scope.bind(graph.inputs[i], arguments[i]);
  return frame;
}

/// A condition that is open: that of an If, or one that another node needs decided.
struct Choice {
  Value condition;
  std::optional<Sym> formula;                    ///< Its value, if that depends only on sizes.
  std::array<const GraphRecord*, 2> branches{};  ///< Of an If, by the condition's value.

  /// What is 1 in a branch.
  std::optional<Sym> premise(bool taken) const {
    return formula && !taken ? 1 - *formula : formula;
  }
};

/// One of its branches, with what it gives, or with why it cannot run.
struct Attempt {
  explicit Attempt(Graph& outer) : region(outer) {}

  Region region;
  Values results;
  std::optional<std::string> failure;
};

bool differ_in_rank(const Values& a, const Values& b) {
  return !std::ranges::equal(a, b, [](Value x, Value y) {
    const TensorType type = common_type(x.type(), y.type());
    return type.has_rank || type.container != Container::None;
  });
}

/// The function that defines an operator which is not in the table.
const Function& standard_function(const NodeRecord& record, int64_t opset) {
  const Function* function = find_definition(record.op, opset);
  if (function == nullptr) reject("the operator is not supported");
  for (const auto& [name, value] : record.attributes) {
    if (!function->defaults.contains(name))
      reject("the attribute '{}' is not supported in opset {}", name, opset);
  }
  return *function;
}

class Walker {
 public:
  Walker(const Model& model, TensorReader& tensors, const ExternalNodes& external,
         int64_t unrolled_steps)
      : model_(model),
        tensors_(tensors),
        external_(external),
        unrolled_steps_(unrolled_steps),
        budget_(kMaxNodes + model.body.nodes.size()) {}

  /// Builds all that remains of `frames`, and returns the outputs of the first.
  Values run(Frames frames, Site& site) {
    std::optional<Choice> fork;
    try {
      while (!fork) {
        Frame& frame = frames.back();
        if (!frame.nodes.empty()) {
          fork = step(frames, site);
          continue;
        }
        Operands outputs = look_up(frame.outputs, frame.scope, site);
        for (int i = 0; frame.precision && i < std::ssize(outputs); ++i)
          outputs[i] = frame.precision->narrowed(outputs[i].value(), i);
        if (frames.size() == 1) return all_of(outputs);
        frames.pop_back();
        finish_node(frames.back(), outputs);
      }
      if (++forks_ > kMaxForks) {
        reject(
            "the rank of its results is known only at run time, and the limit on such nodes is {}; "
            "fixed shapes may decide them",
            kMaxForks);
      }
    } catch (const UnknownOperand& error) {
      unbound_ = inputs_behind(error.operand, regions_);
      reject("{}{}", whereabouts(frames), error.what());
    } catch (const Rejection& error) {
      reject("{}{}", whereabouts(frames), error.what());
    } catch (const Error& error) {
      fail("{}{}", whereabouts(frames), error.what());
    }
    return build_choice(*fork, frames, frames.back().scope, site).value();
  }

  /// The inputs that the last rejection would have had to know.
  const std::set<std::string>& unbound() const { return unbound_; }

 private:
  static std::string whereabouts(const Frames& frames) {
    std::string text;
    for (const Frame& frame : frames) {
      if (frame.nodes.empty()) continue;
      text +=
          fmt::format("node '{}' ({}): ", frame.nodes.front().name, frame.nodes.front().op.type);
    }
    return text;
  }

  static Values all_of(const Operands& outputs) {
    Values values;
    for (const std::optional<Value>& output : outputs) {
      if (!output) reject("an output of the model has no name");
      values.push_back(*output);
    }
    return values;
  }

  /// Builds or enters the node under way, unless the walk must fork at it.
  std::optional<Choice> step(Frames& frames, Site& site) {
    Frame& frame = frames.back();
    const NodeRecord& record = frame.nodes.front();
    if (budget_-- == 0) {
      reject("the model's functions and subgraphs expand to more than {} nodes", kMaxNodes);
    }
    site.graph().set_sources({frame.scope.path_to(record)});
    const Operands inputs = look_up(record.inputs, frame.scope, site);
    const NodeId first = site.graph().size();
    const auto finish = [&](Operands outputs) {
      external_.offer(record, frame.scope, site.graph(), first, inputs, outputs);
      finish_node(frame, outputs);
    };
    if (external_.is_custom(record.op)) {
      finish(external_.define_custom(record, frame.scope, site, inputs));
      return std::nullopt;
    }
    if (const auto function = model_.functions.find(record.op);
        function != model_.functions.end()) {
      frames.push_back(call(record, function->second, inputs, frame.scope));
      return std::nullopt;
    }

    const Operator* definition = find_operator(record.op);
    // Operators of other domains have one version each.
    const std::optional<int64_t> opset =
        record.op.domain.empty() ? frame.scope.opset() : kNewestOpset;
    if (!opset) reject("the model imports no opset of the domain ai.onnx");
    check_opset(*opset);
    const BoundAttributes attributes = frame.scope.attributes_of(record);
    const Precision precision(record, attributes, inputs);
    if (definition == nullptr) {
      const Function& function = standard_function(record, *opset);
      frames.push_back(call(record, function, precision.widened_inputs(), frame.scope));
      frames.back().precision = precision;
      return std::nullopt;
    }
    const Node node({site, tensors_, expander(frame.scope, site), unrolled_steps_}, record, *opset,
                    precision.widened_inputs(), attributes);
    if (*opset < 6) node.ignore({"consumed_inputs"});  // A hint about memory.
    if (record.op.type == "If") return step_into_if(node, frames, site);
    pack_sequences(record, frame.scope, site);
    Values outputs;
    try {
      outputs = definition->define(node).values;
    } catch (const Node::Undecided& open) {
      return Choice{is_below(site.graph(), 0, open.condition), open.condition};
    }
    node.check_all_read();
    for (int i = 0; i < std::ssize(outputs); ++i)
      outputs[i] = with_short_extents(precision.narrowed(outputs[i], i));
    finish({outputs.begin(), outputs.end()});
    return std::nullopt;
  }

  static void finish_node(Frame& frame, const Operands& outputs) {
    const std::vector<std::string>& names = frame.nodes.front().outputs;
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].empty()) continue;
      const std::optional<Value> output = i < outputs.size() ? outputs[i] : std::nullopt;
      if (!output) reject("it has no output number {} ('{}')", i + 1, names[i]);
      frame.scope.define(names[i], *output);
      if (frame.observe) frame.observe(names[i], *output);
    }
    frame.nodes = frame.nodes.subspan(1);
  }

  static Frame call(const NodeRecord& record, const Function& function, const Operands& inputs,
                    const Scope& caller) {
    if (inputs.size() > function.inputs.size()) {
      reject("it has {} inputs, but the function takes {}", inputs.size(), function.inputs.size());
    }
    Frame frame{function.body.nodes, function.outputs, caller.for_call(record, function)};
    for (size_t i = 0; i < function.inputs.size(); ++i)
      frame.scope.bind(function.inputs[i], i < inputs.size() ? inputs[i] : std::nullopt);
    return frame;
  }

  Node::Expander expander(const Scope& scope, Site& outer) {
    return
        [this, &scope, &outer](const GraphRecord& graph, Region* region, const Values& arguments) {
          if (region != nullptr && ++builds_[&graph] > kMaxBodyBuilds)
            reject("its body would be built more than {} times", kMaxBodyBuilds);
          if (region != nullptr) regions_[&region->graph()] = region;
          std::optional<Site> inner;
          Site& site = region != nullptr ? inner.emplace(*region, outer) : outer;
          const std::vector<std::string> sources = site.graph().sources();
          Values outputs = run({enter(graph, scope, arguments)}, site);
          site.graph().set_sources(sources);
          for (Value& output : outputs) {
            if (output.dtype() != DType::Bool) continue;
            if (const auto known = site.known().constant(output))
              output = constant(site.graph(), *known);
          }
          return outputs;
        };
  }

  std::optional<Choice> step_into_if(const Node& node, Frames& frames, Site& site) {
    node.bool_input(0);
    Choice choice{.condition = node.scalar_input(0),
                  .branches = {&node.subgraph("else_branch"), &node.subgraph("then_branch")}};
    if (const auto known = site.known().symbolic(choice.condition)) choice.formula = known->front();
    node.check_all_read();
    for (const GraphRecord* graph : choice.branches) {
      if (graph->outputs.size() != node.output_count())
        reject("it has {} outputs, but a branch has {}", node.output_count(),
               graph->outputs.size());
    }

    Frame& frame = frames.back();
    if (const auto taken = choice.formula ? site.decide(*choice.formula) : std::nullopt) {
      frames.push_back(enter(*choice.branches.at(*taken ? 1 : 0), frame.scope, {}));
    } else if (const std::optional<Values> results = build_choice(choice, {}, frame.scope, site)) {
      finish_node(frame, {results->begin(), results->end()});
    } else {
      return choice;
    }
    return std::nullopt;
  }

  /// Builds each branch, and `rest` after it. With no rest, there is no answer if the results
  /// differ in rank, and then nothing has been built.
  std::optional<Values> build_choice(const Choice& choice, const Frames& rest, const Scope& scope,
                                     Site& site) {
    const auto build = [&](Attempt& attempt, bool taken) {
      regions_[&attempt.region.graph()] = &attempt.region;
      Site inner(attempt.region, site, choice.premise(taken));
      Frames frames = rest;
      if (const GraphRecord* graph = choice.branches.at(taken ? 1 : 0))
        frames.push_back(enter(*graph, scope, {}));
      try {
        attempt.results = run(std::move(frames), inner);
      } catch (const Rejection&) {
        throw;
      } catch (const Error& error) {
        attempt.failure = error.what();
      }
    };
    Attempt then(site.graph());
    build(then, true);
    Attempt otherwise(site.graph());
    build(otherwise, false);

    if (then.failure && otherwise.failure) throw Error(*then.failure);
    if (!then.failure && !otherwise.failure) {
      if (rest.empty() && differ_in_rank(then.results, otherwise.results)) return std::nullopt;
      return choose(choice.condition, then.region, then.results, otherwise.region,
                    otherwise.results);
    }

    // Only one branch can run, so the condition becomes a check.
    const bool taken = !then.failure;
    Attempt& viable = taken ? then : otherwise;
    if (rest.empty() && differ_in_rank(viable.results, viable.results)) return std::nullopt;
    const std::string complaint =
        (choice.branches.front() != nullptr
             ? fmt::format("its condition is {}, and that branch cannot run: ", !taken)
             : "the rank of its result does not suit what follows: ") +
        then.failure.value_or("") + otherwise.failure.value_or("");
    if (const std::optional<Sym> holds = choice.premise(taken)) {
      require(site.graph(), {*holds - 1}, complaint);
    } else {
      require_all(equal(choice.condition, taken ? 1 : 0), complaint);
    }
    return viable.region.dissolve(viable.results);
  }

  Operands look_up(std::span<const std::string> names, const Scope& scope, Site& site) {
    Operands values;
    for (const std::string& name : names) {
      const Scope::Definition definition = scope.find(name);
      if (const auto* tensor = std::get_if<StoredTensor>(&definition)) {
        values.emplace_back(site.initializer(name, *tensor, tensors_));
      } else {
        const auto& value = std::get<std::optional<Value>>(definition);
        values.push_back(value ? std::optional(site.bring(*value)) : std::nullopt);
      }
    }
    return values;
  }

  /// Before a loop, for the sequences that its body reads by position.
  void pack_sequences(const NodeRecord& record, const Scope& scope, Site& site) {
    for (const GraphRecord* body : subgraphs_of(record)) {
      for (const Value x : all_of(look_up(body->indexed, scope, site))) site.pack(x);
    }
  }

  const Model& model_;
  TensorReader& tensors_;
  const ExternalNodes& external_;
  int64_t unrolled_steps_;
  size_t budget_;  // Of nodes, which forks and loops' bodies build more than once.
  std::map<const GraphRecord*, int> builds_;
  int forks_ = 0;
  Regions regions_;
  std::set<std::string> unbound_;
};

}  // namespace

void check_opset(int64_t opset) {
  if (opset < kOldestOpset || opset > kNewestOpset) {
    reject(
        "opset {} is not supported: Ferrule reads opsets {} to {}; onnx.version_converter converts "
        "between them",
        opset, kOldestOpset, kNewestOpset);
  }
}

Values walk(Graph& graph, const Model& model,
            const std::vector<std::pair<std::string, Value>>& inputs, TensorReader& tensors,
            const ImportOptions& options) {
  std::vector<std::string> outputs;
  for (const Declaration& output : model.outputs) outputs.push_back(output.name);
  Frame frame{model.body.nodes, outputs, Scope(model)};
  for (const auto& [name, value] : inputs) frame.scope.bind(name, value);
  if (options.tensors != nullptr) {
    frame.observe = [&](const std::string& name, Value value) {
      if (&value.graph() == &graph) options.tensors->emplace_back(name, value.id());
    };
  }
  Site site(graph);
  const ExternalNodes external(model, options.backends, tensors, inputs);
  Walker walker(model, tensors, external, options.unrolled_steps);
  try {
    return walker.run({frame}, site);
  } catch (const Rejection& error) {
    if (walker.unbound().empty()) throw;
    throw UnboundInputsError(
        fmt::format("{}: '{}'", error.what(), fmt::join(walker.unbound(), "', '")),
        {walker.unbound().begin(), walker.unbound().end()});
  }
}

}  // namespace ferrule::onnx
