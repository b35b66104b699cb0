// Losses, and the steps of optimisers.
#include "graph/layers.hpp"
#include "graph/sequential.hpp"
#include "import/onnx/extents.hpp"
#include "import/onnx/operators.hpp"

namespace ferrule::onnx {
namespace {

/// Of `logs`, which is [batch, classes, more...].
Value loss_of(const Node& node, Value logs) {
  Shape shape = logs.shape();
  shape.erase(shape.begin() + 1);
  const Value targets = cast(shaped_as(node.integer_input(1), shape, "targets"), DType::I64);
  Value is_ignored = zeros(node.graph(), DType::Bool, shape);
  if (node.has("ignore_index")) {
    const Scalar ignored = Scalar::integer(DType::I64, node.integer("ignore_index"));
    is_ignored = equal(targets, generate(node.graph(), {}, ignored));
  }
  // A negative class would count from the end, so it becomes one that the gather refuses.
  const Value classes =
      where(is_ignored, 0, where(less(targets, 0), size_like(targets, logs.extent(1)), targets));
  const Value weights =
      node.has_input(2) ? take(shaped_as(node.input(2), {logs.extent(1)}, "weights"), classes, 0)
                        : scalar_like(logs, 1);
  const Value picked = take_along(logs, reshape(classes, with_extent(logs.shape(), 1, 1)), 1);
  const Value losses = where(is_ignored, 0, -reshape(picked, shape) * weights);

  const std::string_view reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const auto total = [](Value x) { return reduce(Op::Add, x, axes_from(0, x.rank()), false); };
  return reduction == "sum" ? total(losses) : total(losses) / total(where(is_ignored, 0, weights));
}

Value scores_of(const Node& node) {
  require_rank_at_least(node.float_input(0), 2, "input");
  return node.input(0);
}

Value likelihood_loss(const Node& node) { return loss_of(node, scores_of(node)); }

Outputs cross_entropy_loss(const Node& node) {
  const Value logs = log_softmax(scores_of(node), {1});
  return std::vector{loss_of(node, logs), logs};
}

/// What an optimiser knows of one tensor.
struct Step {
  Value rate;
  Value number;  ///< Of the steps so far, as a float.
  Value tensor;
  Value gradient;  ///< With the regularisation's.
  Values state;
};

/// The operands are the rate, the step's number, all the tensors, all their gradients, and then
/// each kind of state for them all. `update` gives a tensor's new value and states.
auto optimiser(int states, Values (*update)(const Node&, const Step&)) {
  return [=](const Node& node) {
    const int count = (node.input_count() - 2) / (2 + states);
    if (count < 1 || 2 + count * (2 + states) != node.input_count()) {
      reject("it has {} inputs, but needs 2, and {} more for each tensor", node.input_count(),
             2 + states);
    }
    Values results(static_cast<size_t>(count) * (1 + states));
    for (int i = 0; i < count; ++i) {
      const Value x = node.float_input(2 + i);
      Step step{cast(node.scalar_input(0), x.dtype()), cast(node.scalar_input(1), x.dtype()), x,
                x * node.real("norm_coefficient", 0) + node.input(2 + count + i)};
      for (int k = 0; k < states; ++k) step.state.push_back(node.input(2 + count * (2 + k) + i));
      const Values updated = update(node, step);
      for (int k = 0; k <= states; ++k) results[k * count + i] = updated[k];
    }
    return results;
  };
}

Values adagrad(const Node& node, const Step& step) {
  const Value rate = step.rate / (step.number * node.real("decay_factor", 0) + 1);
  const Value squares = step.state[0] + step.gradient * step.gradient;
  return {step.tensor - rate * step.gradient / (sqrt(squares) + node.real("epsilon", 1e-6F)),
          squares};
}

Values adam(const Node& node, const Step& step) {
  const double alpha = node.real("alpha", 0.9F);
  const double beta = node.real("beta", 0.999F);
  const Value average = step.state[0] * alpha + step.gradient * (1 - alpha);
  const Value squares = step.state[1] * beta + step.gradient * step.gradient * (1 - beta);
  const Value correction = sqrt(1 - pow(beta, step.number)) / (1 - pow(alpha, step.number));
  const Value rate = step.rate * where(less(0, step.number), correction, 1);
  const Value moved = step.tensor - rate * average / (sqrt(squares) + node.real("epsilon", 1e-6F));
  return {moved * (1.0 - node.real("norm_coefficient_post", 0)), average, squares};
}

Values momentum(const Node& node, const Step& step) {
  const float alpha = node.real("alpha");
  const Value beta = where(less(0, step.number), scalar_like(step.rate, node.real("beta")), 1);
  const Value velocity = step.state[0] * alpha + step.gradient * beta;
  const bool looks_ahead = node.choice("mode", {"standard", "nesterov"}) == "nesterov";
  return {step.tensor - step.rate * (looks_ahead ? step.gradient + velocity * alpha : velocity),
          velocity};
}

}  // namespace

Family training_operators() {
  return {
      {"NegativeLogLikelihoodLoss", likelihood_loss},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
      {"ai.onnx.preview.training.Adagrad", optimiser(1, adagrad)},
      {"ai.onnx.preview.training.Adam", optimiser(2, adam)},
      {"ai.onnx.preview.training.Momentum", optimiser(1, momentum)},
  };
}

}  // namespace ferrule::onnx
