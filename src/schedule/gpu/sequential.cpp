#include "schedule/gpu/sequential.hpp"

#include <algorithm>

namespace ferrule::gpu {
namespace {

/// The neighbouring elements that a thread takes of a line that its block shares.
constexpr int64_t kRunLength = 8;
constexpr int64_t kMaxOwners = 1024;

/// Runs `body` once for each index below `count`, on a thread of its own.
void for_each_thread(Emitter& out, const Sym& count, const loops::Builder::LoopBody& body) {
  out.builder.grid(ceil_div(count, kBlockThreads), kBlockThreads,
                   [&](const Sym& block, const Sym& thread) {
                     const Sym index = block * kBlockThreads + thread;
                     out.builder.branch({count - 1 - index}, [&] {
                       body(out.builder.bind("item", out.builder.index(index), count));
                     });
                   });
}

Temp load(Emitter& out, int buffer, const Sym& offset) {
  return out.builder.load(buffer, offset, out.kernel.buffers[buffer].type.dtype, 1, std::nullopt);
}

class ScanWriter {
 public:
  ScanWriter(Emitter& out, const Scan& scan, int input, int output)
      : out_(out),
        builder_(out.builder),
        op_(scan.op),
        input_(input),
        output_(output),
        identity_(identity_of(scan.op, out.kernel.buffers[input].type.dtype)) {
    const std::span<const Sym> shape = out.kernel.buffers[input].type.shape;
    length_ = shape[scan.axis];
    stride_ = product(shape.subspan(scan.axis + 1));
    lines_ = product(shape.first(scan.axis)) * stride_;
  }

  void write(const Gpu& gpu) {
    const bool has_many_lines = lines_.is_constant() && stride_ != 1 &&
                                lines_.value() >= int64_t{gpu.processors} * loops::kWarpThreads;
    length_.highest() <= kBlockThreads || has_many_lines ? give_threads_lines()
                                                         : give_blocks_lines();
  }

 private:
  Sym offset(const Sym& line, const Sym& step) const {
    return (line / stride_ * length_ + step) * stride_ + line % stride_;
  }
  Temp combine(Temp a, Temp b) { return builder_.apply(op_, a.dtype, {a, b}); }

  void give_threads_lines() {
    for_each_thread(out_, lines_, [&](const Sym& line) {
      const Register total = builder_.declare(builder_.literal(identity_));
      builder_.loop("step", length_, [&](const Sym& step) {
        const Temp value = combine(builder_.get(total), load(out_, input_, offset(line, step)));
        builder_.set(total, value);
        builder_.store(output_, offset(line, step), value, std::nullopt);
      });
    });
  }

  /// Each thread scans a run, the block scans the runs' totals, and the last is carried on.
  void give_blocks_lines() {
    const int totals = out_.add_shared("totals", identity_.dtype(), kBlockThreads);
    const auto total_at = [&](const Sym& thread) {
      return out_.where(thread,
                        builder_.load(totals, max(thread, 0), identity_.dtype(), 1, std::nullopt),
                        identity_);
    };
    builder_.grid(lines_, kBlockThreads, [&](const Sym& line, const Sym& thread) {
      const Register carry = builder_.declare(builder_.literal(identity_));
      builder_.loop("chunk", ceil_div(length_, kBlockThreads * kRunLength), [&](const Sym& chunk) {
        const Sym first = (chunk * kBlockThreads + thread) * kRunLength;
        std::vector<Temp> run;
        for (int64_t i = 0; i < kRunLength; ++i) {
          const Temp element =
              load(out_, input_, offset(line, out_.clamped("step", first + i, length_)));
          const Temp value = out_.where(length_ - 1 - first - i, element, identity_);
          run.push_back(run.empty() ? value : combine(run.back(), value));
        }
        Temp total = run.back();
        for (int distance = 1; distance <= kBlockThreads; distance *= 2) {
          builder_.barrier({totals});
          builder_.store(totals, thread, total, std::nullopt);
          builder_.barrier({totals});
          if (distance < kBlockThreads) total = combine(total_at(thread - distance), total);
        }
        const Temp before = combine(builder_.get(carry), total_at(thread - 1));
        builder_.set(carry, combine(builder_.get(carry), total_at(kBlockThreads - 1)));
        for (int64_t i = 0; i < kRunLength; ++i) {
          builder_.branch({length_ - 1 - first - i}, [&] {
            builder_.store(output_, offset(line, first + i), combine(before, run[i]), std::nullopt);
          });
        }
      });
    });
  }

  Emitter& out_;
  loops::Builder& builder_;
  Op op_;
  int input_;
  int output_;
  Scalar identity_;
  Sym length_;
  Sym stride_;
  Sym lines_;
};

/// Copies the data, and then takes the updates in order. Those that differ along an axis which is
/// one of the indices never meet, so threads run along such axes. For more threads still, each
/// reads all the indices but makes only the updates of the places that it owns.
class ScatterWriter {
 public:
  ScatterWriter(Emitter& out, const Node& node, int output)
      : out_(out),
        builder_(out.builder),
        node_(node),
        scatter_(*node.as<Scatter>()),
        output_(output),
        shape_(shape_of(output)),
        domain_(shape_of(node.operands[1])) {}

  void write(const Gpu& gpu) {
    for_each_thread(out_, product(shape_), [&](const Sym& index) {
      builder_.store(output_, index, load(out_, node_.operands[0], index), std::nullopt);
    });
    if (is_empty(domain_)) return;
    Indices independent;
    Indices ordered;
    for (const Sym& axis : leaves_of(domain_))
      (std::ranges::count(scatter_.indices, axis) > 0 ? independent : ordered).push_back(axis);
    const Sym lines = count_of(independent);
    const int64_t owners =
        std::clamp<int64_t>(std::min(int64_t{gpu.processors} * kBlockThreads / typical({lines}),
                                     typical(extents_of_leaves(ordered))),
                            1, kMaxOwners);
    for_each_thread(out_, lines * owners, [&](const Sym& item) {
      const Point line = spread(origin_of(domain_), independent, item % lines);
      builder_.loop("update", count_of(ordered), [&](const Sym& update) {
        apply(spread(line, ordered, update).axes, owners, item / lines);
      });
    });
  }

 private:
  const Shape& shape_of(int buffer) const { return out_.kernel.buffers[buffer].type.shape; }

  void apply(const Indices& point, int64_t owners, const Sym& owner) {
    Indices indices;
    Sym picked = 0;
    auto pick = node_.operands.begin() + 2;
    for (const std::optional<Sym>& index : scatter_.indices) {
      indices.push_back(index ? substitute(*index, axes_to(point))
                              : checked_index(*pick++, point, shape_[indices.size()]));
      if (!index) picked += indices.back();
    }
    const Sym gap = picked % owners - owner;
    builder_.branch({gap, -gap, product(shape_) - 1}, [&] {
      const Sym place = flatten(indices, shape_);
      Temp value = load(out_, node_.operands[1], flatten(point, domain_));
      if (scatter_.combine)
        value = builder_.apply(*scatter_.combine, value.dtype, {load(out_, output_, place), value});
      builder_.store(output_, place, value, std::nullopt);
    });
  }

  Sym checked_index(int pick, Indices point, const Sym& extent) {
    const Shape& shape = shape_of(pick);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) point[axis] = 0;
    }
    const Expr stated = cast(out_.kernel.read(pick, axes_of(shape)), DType::I64);
    Point place{point};
    const Temp index = out_.vectorizer.evaluate(
        select(less(stated, stated.like(0)), stated + Expr::index(extent), stated), place);
    return out_.vectorizer.checked_index(index, extent, index_complaint(node_.sources, extent));
  }

  Emitter& out_;
  loops::Builder& builder_;
  const Node& node_;
  const Scatter& scatter_;
  int output_;
  const Shape& shape_;
  const Shape& domain_;
};

}  // namespace

void emit_sequential(Emitter& out, const Node& node, const Gpu& gpu) {
  const int output = static_cast<int>(out.kernel.buffers.size()) - 1;
  if (node.is<Scatter>()) return ScatterWriter(out, node, output).write(gpu);
  FERRULE_ASSERT(node.is<Scan>());
  if (!is_empty(node.type.shape))
    ScanWriter(out, *node.as<Scan>(), node.operands[0], output).write(gpu);
}

}  // namespace ferrule::gpu
