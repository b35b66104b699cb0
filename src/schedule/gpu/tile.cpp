#include "schedule/gpu/tile.hpp"

#include <algorithm>

namespace ferrule::gpu {
namespace {

constexpr int kLanes = 4;
// Of a loops::MatrixStep.
constexpr int kFragmentRows = 16;
constexpr int kFragmentColumns = 8;
constexpr int kFragmentTerms = 16;

}  // namespace

Tile::Tile(Emitter& out, const TileShape& shape, DType dtype, const Sym& thread)
    : out_(out),
      shape_(shape),
      thread_(thread),
      rows_(shape.rows / shape.row_workers / (shape.is_on_tensor_cores ? kFragmentRows : 1)),
      vectors_(shape.columns / shape.column_workers /
               (shape.is_on_tensor_cores ? kFragmentColumns : kLanes)) {
  for (int i = 0; i < rows_ * vectors_; ++i)
    sums_.push_back(out.builder.declare(out.builder.literal(Scalar::integer(dtype, 0), kLanes)));
}

// A thread's rows and columns come in runs of four, and the next thread has the next run. So each
// run is one load from a panel, and a warp's loads meet different banks.

Sym Tile::row_of(int row) const {
  if (shape_.is_on_tensor_cores) {
    const Sym warp = thread_ / loops::kWarpThreads / shape_.column_workers;
    return (warp * rows_ + row) * kFragmentRows + thread_ % loops::kWarpThreads / 4;
  }
  const int run = std::min(rows_, kLanes);
  return (thread_ / shape_.column_workers + int64_t{row / run} * shape_.row_workers) * run +
         row % run;
}

Sym Tile::vector_of(int vector) const {
  if (shape_.is_on_tensor_cores)
    return thread_ / loops::kWarpThreads % shape_.column_workers * vectors_ + vector;
  return thread_ % shape_.column_workers + int64_t{vector} * shape_.column_workers;
}

void Tile::add_term(const Panel& left, const Sym& left_term, const Panel& right,
                    const Sym& right_term) const {
  loops::Builder& builder = out_.builder;
  const int run = std::min(rows_, kLanes);
  for (int row = 0; row < rows_; ++row) {
    const Temp a =
        builder.slice(left.load(out_, row_of(row - row % run), left_term, run), row % run, 1);
    for (int vector = 0; vector < vectors_; ++vector) {
      const Register sum = sums_[row * vectors_ + vector];
      const Temp b = right.load(out_, vector_of(vector) * kLanes, right_term, kLanes);
      builder.set(sum, builder.apply(Op::MulAdd, sum.dtype, {a, b, builder.get(sum)}));
    }
  }
}

void Tile::add_on_tensor_cores(const Panel& left, const Panel& right, const Sym& term) const {
  loops::Builder& builder = out_.builder;
  const auto fragment = [&](const Panel& panel, const Indices& lines) {
    std::vector<Temp> elements;
    for (const int half : {0, kFragmentTerms / 2}) {
      for (const Sym& line : lines) {
        const Temp pair = panel.load(out_, line, term + half + thread_ % 4 * 2, 2);
        elements.insert(elements.end(), {builder.slice(pair, 0, 1), builder.slice(pair, 1, 1)});
      }
    }
    return builder.pack(elements);
  };
  for (int row = 0; row < rows_; ++row) {
    const Temp a = fragment(left, {row_of(row), row_of(row) + kFragmentRows / 2});
    for (int vector = 0; vector < vectors_; ++vector) {
      const Register sum = sums_[row * vectors_ + vector];
      const Temp b = fragment(
          right, {vector_of(vector) * kFragmentColumns + thread_ % loops::kWarpThreads / 4});
      builder.set(sum, builder.matrix_step(a, b, builder.get(sum)));
    }
  }
}

void Tile::multiply(const Panel& left, const Panel& right, std::span<const Feeder> feeders,
                    const Sym& first, const Sym& steps) const {
  loops::Builder& builder = out_.builder;
  const int terms = shape_.terms();
  const auto fetch = [&](const Sym& step) {
    for (const Feeder& feeder : feeders) feeder.fetch(first + step);
  };
  fetch(0);
  builder.loop("step", steps, [&](const Sym& step) {
    for (const Feeder& feeder : feeders) feeder.deliver();
    builder.barrier({left.buffer, right.buffer});
    builder.branch({steps - 2 - step}, [&] { fetch(out_.inside("next", step + 1, steps)); });
    if (shape_.is_on_tensor_cores) {
      builder.loop("term", terms / kFragmentTerms, [&](const Sym& part) {
        add_on_tensor_cores(left, right, part * kFragmentTerms);
      });
    } else {
      builder.loop("term", terms, [&](const Sym& term) {
        add_term(left, (step * terms + term) % left.terms, right,
                 (step * terms + term) % right.terms);
      });
    }
    builder.barrier({left.buffer, right.buffer});
  });
}

Indices Tile::rows() const {
  Indices result;
  for (int row = 0; row < rows_; ++row) result.push_back(row_of(row));
  return result;
}

std::vector<Tile::Piece> Tile::pieces() const {
  std::vector<Piece> result;
  for (int row = 0; row < rows_; ++row) {
    for (int vector = 0; vector < vectors_; ++vector) {
      const Temp sum = out_.builder.get(sums_[row * vectors_ + vector]);
      if (!shape_.is_on_tensor_cores) {
        result.push_back({row_of(row), vector_of(vector), sum});
        continue;
      }
      const Sym pair = vector_of(vector) * (kFragmentColumns / 2) + thread_ % 4;
      result.push_back({row_of(row), pair, out_.builder.slice(sum, 0, 2)});
      result.push_back({row_of(row) + kFragmentRows / 2, pair, out_.builder.slice(sum, 2, 2)});
    }
  }
  return result;
}

}  // namespace ferrule::gpu
