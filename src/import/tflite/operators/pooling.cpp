// Pools over a sliding window. Padding never counts, and quantised elements keep their scale.
#include "import/tflite/operators.hpp"
#include "import/tflite/window.hpp"

namespace ferrule::tflite {
namespace {

class Pool {
 public:
  explicit Pool(const Node& node) : node_(node), options_(node.options<schema::Pool2DOptions>()) {
    require_rank(node.input(0), 4, "input");
    window_ = sliding_window(node.graph(), node.input(0).shape(),
                             {options_.padding(),
                              {options_.filter_height(), options_.filter_width()},
                              {options_.stride_h(), options_.stride_w()}});
  }

  Value of(Op op, Value x) const { return channels_last(pool(op, channels_first(x), window_)); }

  /// How many elements each window has inside the image.
  Value counts(DType dtype) const {
    const Shape shape{window_[0].outputs, window_[1].outputs, 1};
    Expr count = Scalar::integer(DType::I64, 1);
    for (int i = 0; i < 2; ++i) {
      const WindowAxis& axis = window_[i];
      const Sym start = Sym::axis(i, axis.outputs) * axis.stride - axis.padding;
      count =
          count * Expr::index(min(start + axis.taps, node_.input(0).extent(i + 1)) - max(start, 0));
    }
    return generate(node_.graph(), shape, cast(count, dtype));
  }

  Value mean_of(Value x) const { return of(Op::Add, x) / counts(x.dtype()); }

  Value activated(Value x) const {
    const int8_t activation = options_.fused_activation_function();
    return is_float(x.dtype()) ? activate(x, activation)
                               : saturate(x, node_.output_encoding(), bounds_of(activation));
  }

 private:
  const Node& node_;
  const schema::Pool2DOptions& options_;
  std::vector<WindowAxis> window_;
};

Value max_pool(const Node& node) {
  const Pool pool(node);
  return pool.activated(pool.of(Op::Max, node.input(0, {DType::F32, DType::I8, DType::U8})));
}

Value average_pool(const Node& node) {
  const Pool pool(node);
  if (!node.is_quantized()) return pool.activated(pool.mean_of(node.float_input(0)));
  const Value sums = pool.of(Op::Add, cast(node.input(0), DType::I32));
  const Value counts = pool.counts(DType::I32);
  const Value halves = counts / 2;
  return pool.activated(where(less(0, sums), sums + halves, sums - halves) / counts);
}

Value l2_pool(const Node& node) {
  const Pool pool(node);
  const Value x = node.float_input(0);
  return pool.activated(sqrt(pool.mean_of(x * x)));
}

}  // namespace

Family pooling_operators() {
  return {
      {"AVERAGE_POOL_2D", average_pool},
      {"L2_POOL_2D", l2_pool},
      {"MAX_POOL_2D", max_pool},
  };
}

}  // namespace ferrule::tflite
