#include "import/composite/import.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "import/composite/operators.hpp"

namespace ferrule::composite {
namespace {

constexpr std::string_view kChainEnd = "_end";

/// Such as "op 2, 'y' = Mul('x', 0.5)".
std::string describe(const Description& description, size_t position) {
  constexpr size_t kMaxShown = 6;
  const Step& step = description.steps[position];
  std::vector<std::string> operands;
  for (const Declaration& operand : step.operands) {
    if (operands.size() == kMaxShown) {
      operands.emplace_back("...");
      break;
    }
    const bool is_number = operand.literal && operand.literal->values.size() == 1;
    operands.push_back(is_number ? to_string(operand.literal->values[0])
                                 : fmt::format("'{}'", operand.name));
  }
  return fmt::format("op {}, '{}' = {}({})", position, step.result.name, step.op,
                     fmt::join(operands, ", "));
}

/// Running a chain's ops one by one gives its values, so the labels need only be checked. MindSpore
/// does not always give an end its head's number, so a later link that reads a result ends it too.
void check_chains(const Description& description) {
  std::set<std::string_view> ended;
  std::set<std::string_view> read_by_links;
  for (size_t position = description.steps.size(); position-- > 0;) {
    const Step& step = description.steps[position];
    const std::string_view label = step.chain;
    if (label.empty()) continue;
    if (label.ends_with(kChainEnd)) {
      ended.insert(label.substr(0, label.size() - kChainEnd.size()));
    } else if (!ended.contains(label) && !read_by_links.contains(step.result.name)) {
      fail("{}: the fusion chain '{}' has no end", describe(description, position), label);
    }
    for (const Declaration& operand : step.operands) read_by_links.insert(operand.name);
  }
}

const Operator& operator_of(const Step& step) {
  if (step.op == "Custom") fail("Custom carries Python source, which Ferrule does not compile");
  const Operator* found = find_operator(step.op);
  if (found == nullptr) fail("the op {} is not supported", step.op);
  const size_t count = step.operands.size();
  const size_t allowed = std::clamp(count, found->least_operands, found->most_operands);
  if (count != allowed) {
    const char* bound = count < allowed ? "at least " : "at most ";
    fail("{} takes {}{} operand{}, not {}", step.op,
         found->least_operands == found->most_operands ? "" : bound, allowed,
         allowed == 1 ? "" : "s", count);
  }
  return *found;
}

/// Runs the ops in order, on values of the graph. An assignment only changes what a name means.
class Importer {
 public:
  Importer(const Description& description, Graph& graph)
      : description_(description), graph_(graph), known_(graph) {}

  void run() {
    for (const Declaration& input : description_.inputs)
      tensors_.insert_or_assign(input.name, add_argument(graph_, input));
    for (size_t position = 0; position < description_.steps.size(); ++position) {
      blaming([&] { return describe(description_, position); },
              [&] { add_step(description_.steps[position]); });
    }
    for (const Declaration& output : description_.outputs) {
      if (!tensors_.contains(output.name)) fail("no op gives the output '{}'", output.name);
      add_output(output);
    }
    for (const int position : assigned_inputs(description_))
      add_output(description_.inputs[position]);
  }

 private:
  Tensor read(const Declaration& operand) {
    if (operand.literal) return literal(graph_, operand);
    const auto found = tensors_.find(operand.name);
    if (found == tensors_.end())
      fail("the tensor '{}' is neither an input nor an earlier op's result", operand.name);
    // An operand's declaration may change the shape, but the type is that of the definition.
    const auto& [parts, dtype] = found->second;
    return declare(parts, {operand.name, {dtype, parts.imaginary.has_value()}, operand.shape});
  }

  void add_step(const Step& step) {
    const Operator& definition = operator_of(step);
    graph_.set_sources({step.result.name});
    std::vector<Tensor> operands;
    for (const Declaration& operand : step.operands) operands.push_back(read(operand));
    if (step.is_assignment()) {
      const Declaration& target = step.operands[0];
      if (target.literal) fail("it assigns to a literal");
      Tensor& contents = tensors_.at(target.name) = declare(operands[1].parts, target);
      // Later ops see what the argument holds, which has been rounded.
      contents.parts = contents.parts.each([&](Value x) { return cast(x, contents.declared); });
    }
    const Parts result = definition.define(Operation(step, std::move(operands), known_));
    tensors_.insert_or_assign(step.result.name, declare(result, step.result));
  }

  void add_output(const Declaration& argument) {
    graph_.set_sources({argument.name});
    graph_.add_output(argument.name, stored(tensors_.at(argument.name), argument));
  }

  const Description& description_;
  Graph& graph_;
  KnownValues known_;
  std::unordered_map<std::string_view, Tensor> tensors_;
};

}  // namespace

Graph import_description(const Description& description) {
  check_chains(description);
  Graph graph;
  Importer(description, graph).run();
  return graph;
}

}  // namespace ferrule::composite
