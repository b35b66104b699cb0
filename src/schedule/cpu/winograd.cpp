#include "schedule/cpu/winograd.hpp"

#include <algorithm>

#include "loops/region.hpp"
#include "schedule/cpu/boxes.hpp"
#include "schedule/cpu/factors.hpp"
#include "schedule/cpu/minimal_filter.hpp"
#include "schedule/cpu/winograd_model.hpp"

namespace ferrule::cpu {
namespace {

/// One index of the padded input, which is an axis of the result plus a tap.
struct Window {
  int axis = 0;
  size_t index = 0;
  Sym tap;
};

/// A stage that sums products of weights and rows of channels, over windows.
struct Match {
  Factors factors;
  int lane_axis = 0;
  Sym channel;             ///< The longest variable.
  std::vector<int> order;  ///< Of the left factor's indices, with the channel's last.
  std::vector<Window> windows;
};

/// Whether the stage is in float32, with weights for each column and an input that all share.
bool is_dense(const Kernel& kernel, const Factors& factors, const Sym& column) {
  const Buffer& left = kernel.buffers[factors.left().buffer];
  const Buffer& right = kernel.buffers[factors.right().buffer];
  return left.type.dtype == DType::F32 && right.type.dtype == DType::F32 &&
         reduction_of(factors.stage()).value().dtype() == DType::F32 &&
         right.role == Buffer::Role::Weight && !right.is_counting && factors.is_zero_padded() &&
         !depends_on(factors.left().indices, column) && depends_on(factors.right().indices, column);
}

std::optional<Match> match_convolution(Kernel& kernel, const Stage& stage) {
  const std::optional<Factors> factors = Factors::match(kernel, stage);
  const std::optional<int> lane_axis = innermost_axis(stage.domain);
  const Indices axes = axes_of(stage.domain);
  // A free batch is planned as one image. Free rows would need code for each way they may end.
  if (!factors || !lane_axis || !is_static({stage.domain.begin() + 1, stage.domain.end()}) ||
      factors->variables().size() < 2 || !terms_per_point(stage).is_constant() ||
      !is_dense(kernel, *factors, axes[*lane_axis]))
    return std::nullopt;

  Match match{*factors, *lane_axis, std::ranges::max(factors->variables(), {}, &Sym::highest),
              identity_order(factors->left().indices.size())};
  std::ranges::stable_partition(match.order, [&](int index) {
    return !depends_on(factors->left().indices[index], match.channel);
  });
  const Indices left = select_items(factors->left().indices, match.order);
  const auto occurs_once = [&](const Sym& leaf) {
    return std::ranges::count_if(left, [&](const Sym& index) { return depends_on(index, leaf); }) ==
           1;
  };
  if (!occurs_once(match.channel) || stride_along(left.back(), match.channel) != Sym(1) ||
      has_size(whole_range(left.back()).last))
    return std::nullopt;

  for (int axis = 0; axis < *lane_axis; ++axis) {
    if (!stage.domain[axis].is_constant() || !occurs_once(axes[axis]) ||
        depends_on(factors->right().indices, axes[axis]))
      continue;
    for (const Sym& tap : factors->variables()) {
      for (size_t index = 0; index + 1 < left.size(); ++index) {
        if ((left[index] - axes[axis] - tap).is_constant() && occurs_once(tap))
          match.windows.push_back({axis, index, tap});
      }
    }
  }
  return match;
}

/// `values[index]`. In a box the index is known, and the guards fold away.
Expr pick(const std::vector<Expr>& values, const Sym& index) {
  Expr result = values.back();
  for (auto i = std::ssize(values) - 1; i-- > 0;) result = guard({i - index}, values[i], result);
  return result;
}

class WinogradRewriter {
 public:
  WinogradRewriter(Kernel& kernel, const Match& match, WinogradLayout layout, const Target& target,
                   std::vector<PackedWeight>& packed_weights)
      : kernel_(kernel),
        factors_(match.factors),
        domain_(factors_.stage().domain),
        order_(match.order),
        windows_(match.windows),
        terms_(factors_.variables()),
        layout_(std::move(layout)),
        target_(target),
        packed_weights_(packed_weights) {
    std::erase_if(windows_, [&](const Window& window) { return layout_.tile[window.axis] == 1; });
    for (const Window& window : windows_) {
      filters_.emplace_back(layout_.tile[window.axis], window.tap.highest() + 1);
      points_.emplace_back(filters_.back().points());
      std::erase(terms_, window.tap);
    }
    std::ranges::stable_partition(terms_, [&](const Sym& term) { return term != match.channel; });
  }

  std::vector<PlannedStage> run() {
    const int input = factors_.left().buffer;
    const bool is_private = count_reads(kernel_, input) == 1;
    const expr::Read spectrum = add_spectrum(add_padded());
    rewrite_result(add_products(spectrum, map_weights()));
    const std::optional<size_t> producer = stage_of_local(kernel_, input);
    if (producer && is_private && !reduction_of(kernel_.stages[*producer]))
      inline_stage(kernel_, *producer);
    return std::move(planned_);
  }

 private:
  int lane_axis() const { return static_cast<int>(layout_.tile.size()); }
  int line() const { return kCacheLineBytes / size_of(DType::F32); }
  Sym tiles(const Window& window) const {
    return ceil_div(domain_[window.axis], layout_.tile[window.axis]);
  }

  Plan box_plan(std::vector<int> box, Shape task) const {
    const auto lane_axis = static_cast<int>(box.size());
    return {.kind = "transform",
            .task = std::move(task),
            .lane_axis = lane_axis,
            .lanes = target_.lanes(DType::F32),
            .box = std::move(box)};
  }

  /// Maps along each window in turn. `element` takes a position along each.
  using Map = std::vector<Expr> (MinimalFilter::*)(std::span<const Expr>) const;
  Expr map_tile(Map map, const Indices& wanted, const std::function<Expr(const Indices&)>& element,
                const Indices& inner = {}) const {
    if (inner.size() == filters_.size()) return element(inner);
    const size_t window = filters_.size() - 1 - inner.size();
    std::vector<Expr> values;
    values.reserve(filters_[window].points());
    for (int point = 0; point < filters_[window].points(); ++point)
      values.push_back(map_tile(map, wanted, element, joined<Sym>({point}, inner)));
    return pick((filters_[window].*map)(values), wanted[window]);
  }

  /// Returns the read of the padded input that stands for the left factor.
  expr::Read add_padded() {
    const expr::Read left{factors_.left().buffer, select_items(factors_.left().indices, order_)};
    Shape shape;
    Indices first;
    for (const Sym& index : left.indices) {
      const Interval range = whole_range(index);
      shape.push_back(range.last - range.first + 1);
      first.push_back(range.first);
    }
    for (const Window& window : windows_)
      shape[window.index] = tiles(window) * layout_.tile[window.axis] + window.tap.highest();
    Indices from = axes_of(shape);
    Indices to = left.indices;
    for (size_t i = 0; i < first.size(); ++i) {
      from[i] += first[i];
      to[i] += -first[i];
    }
    const Access source = Access::bounded(select_items(from, inverse_order(order_)),
                                          kernel_.buffers[left.buffer].type.shape);
    const Expr element = kernel_.read(left.buffer, source.indices);
    const Expr value = guard(source.guards, element, element.like(0));
    return {kernel_.add_local(factors_.place(), shape, value), to};
  }

  /// Returns a read whose indices lack the points, and have the result's axes for the tiles.
  expr::Read add_spectrum(const expr::Read& padded) {
    Shape shape = kernel_.buffers[padded.buffer].type.shape;
    Indices indices = padded.indices;
    for (const Window& window : windows_) {
      shape[window.index] = tiles(window);
      indices[window.index] += -window.tap;
    }
    const Indices tile = axes_of(shape, static_cast<int>(points_.size()));
    const Expr value =
        map_tile(&MinimalFilter::of_inputs, axes_of(points_), [&](const Indices& at) {
          Indices position = tile;
          for (size_t i = 0; i < windows_.size(); ++i)
            position[windows_[i].index] = tile[windows_[i].index] * filters_[i].outputs() + at[i];
          return kernel_.read(padded.buffer, position);
        });
    const Shape domain = joined(points_, shape);
    const int buffer = kernel_.add_local(factors_.place(), domain, value);

    std::vector<int> box(domain.size() - 1, 1);
    for (size_t i = 0; i < filters_.size(); ++i) box[i] = filters_[i].points();
    Shape task = domain;
    std::fill_n(task.begin() + std::ssize(points_), std::max<size_t>(windows_.back().index, 1), 1);
    Plan plan = box_plan(box, task);
    plan.leads = layout_.is_phased;
    plan.row_gap = line();
    planned_.push_back({buffer, axes_of(domain), plan});
    return {buffer, indices};
  }

  /// Returns a read whose indices lack the points.
  expr::Read map_weights() {
    const expr::Read& right = factors_.right();
    const Indices axes = axes_of(domain_);
    Indices taps;
    for (const Window& window : windows_) taps.push_back(window.tap);
    Indices others = joined(terms_, axes);
    std::erase_if(others, [&](const Sym& leaf) { return !depends_on(right.indices, leaf); });
    const Indices leaves = joined(taps, others);
    const Shape shape = extents_of_leaves(leaves);
    PackingStep step{{{substitute(right.indices, leaves_to(leaves, axes_of(shape))), {}},
                      Scalar::integer(DType::F32, 0)},
                     extents_of(shape)};
    for (const MinimalFilter& filter : filters_) step.matrices.push_back(filter.of_taps());

    const int buffer = kernel_.add_buffer(Buffer::Role::Weight,
                                          {DType::F32, joined(points_, extents_of_leaves(others))});
    add_packing(packed_weights_, buffer, right.buffer, std::move(step));
    return {buffer, others};
  }

  int add_products(const expr::Read& spectrum, const expr::Read& weights) {
    Shape shape = domain_;
    for (const Window& window : windows_) shape[window.axis] = tiles(window);
    const Indices axes = axes_of(shape, static_cast<int>(points_.size()));
    const auto factor = [&](const expr::Read& read) {
      return kernel_.read(read.buffer,
                          joined(axes_of(points_), substitute(read.indices, axes_to(axes))));
    };
    const Expr sum(DType::F32, expr::Reduction{Op::Add, terms_},
                   {factor(spectrum) * factor(weights)});
    const size_t place = factors_.place();
    const int buffer = kernel_.add_local(place, joined(points_, shape), sum);

    const Stage stage = kernel_.stages[place];
    Plan plan = plan_contraction(kernel_, stage, target_, packed_weights_).value();
    plan.leads = layout_.is_phased;
    plan.row_gap = line();
    planned_.push_back({buffer, stage.position, plan});
    return buffer;
  }

  void rewrite_result(int products) {
    Indices tile = axes_of(domain_);
    Indices inside;
    for (const Window& window : windows_) {
      inside.push_back(tile[window.axis] % layout_.tile[window.axis]);
      tile[window.axis] = tile[window.axis] / layout_.tile[window.axis];
    }
    const Expr shortcut = map_tile(&MinimalFilter::of_products, inside, [&](const Indices& at) {
      return kernel_.read(products, joined(at, tile));
    });
    factors_.pack_right(lane_axis(), {target_.lanes(DType::F32)}, packed_weights_);
    Stage& stage = kernel_.stages[factors_.place()];
    stage.value = transform(stage.value, [&](const Expr& node) {
      return node.as<expr::Reduction>() != nullptr ? unless_finite(shortcut, node) : node;
    });

    Shape task = domain_;
    std::ranges::copy(layout_.task, task.begin());
    Plan plan = box_plan(layout_.tile, task);
    plan.kind = "winograd";
    planned_.push_back({stage.buffer, stage.position, plan});
  }

  Kernel& kernel_;
  Factors factors_;
  Shape domain_;  ///< Of the result.
  std::vector<int> order_;
  std::vector<Window> windows_;  ///< Those that have a filter.
  Indices terms_;                ///< The variables that are still summed, with the channel last.
  WinogradLayout layout_;
  const Target& target_;
  std::vector<PackedWeight>& packed_weights_;
  std::vector<MinimalFilter> filters_;
  Shape points_;  ///< Of each filter.
  std::vector<PlannedStage> planned_;
};

}  // namespace

std::optional<std::vector<PlannedStage>> plan_winograd(Kernel& kernel, const Stage& stage,
                                                       const Target& target,
                                                       std::vector<PackedWeight>& packed_weights) {
  const std::optional<Match> match = match_convolution(kernel, stage);
  if (!match || match->windows.empty()) return std::nullopt;

  Convolution convolution{.columns = stage.domain[match->lane_axis].value(),
                          .terms = terms_per_point(stage).value(),
                          .channels = match->channel.highest() + 1};
  const Indices axes = axes_of(stage.domain);
  const Access weights{match->factors.right().indices, {}};
  for (int axis = 0; axis < match->lane_axis; ++axis) {
    const Sym& extent = stage.domain[axis];
    convolution.axes.push_back({.extent = extent.is_constant() ? extent.value() : 1,
                                .shares_weights = !weights.depends_on(axes[axis])});
  }
  for (const Window& window : match->windows)
    convolution.axes[window.axis].taps = static_cast<int>(window.tap.highest()) + 1;
  const std::optional<WinogradLayout> layout = choose_winograd_layout(convolution, target);
  if (!layout) return std::nullopt;
  return WinogradRewriter(kernel, *match, *layout, target, packed_weights).run();
}

}  // namespace ferrule::cpu
