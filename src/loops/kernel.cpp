#include "loops/kernel.hpp"

#include <algorithm>
#include <array>

#include "graph/print.hpp"

namespace ferrule {
namespace {

int64_t count_arithmetic(const Expr& value) {
  int64_t count = 0;
  for_each_node(value, [&](const Expr& node) { count += node.as<Op>() != nullptr ? 1 : 0; });
  return count;
}

}  // namespace

int Kernel::add_buffer(Buffer::Role role, TensorType type) {
  buffers.push_back({role, std::move(type)});
  return static_cast<int>(buffers.size()) - 1;
}

int Kernel::add_local(size_t place, Shape shape, const Expr& value) {
  const int buffer = add_buffer(Buffer::Role::Local, {value.dtype(), shape});
  Indices position = axes_of(shape);
  stages.insert(stages.begin() + static_cast<ptrdiff_t>(place),
                {buffer, std::move(shape), std::move(position), value});
  return buffer;
}

Expr Kernel::read(int buffer, Indices indices) const {
  return {buffers.at(buffer).type.dtype, expr::Read{buffer, std::move(indices)}};
}

std::string Kernel::name_of(int buffer) const {
  constexpr std::array kPrefixes{"in", "w", "out", "local"};
  return fmt::format("{}{}", kPrefixes.at(static_cast<size_t>(buffers.at(buffer).role)), buffer);
}

Kernel copy_kernel(const TensorType& type) {
  const TensorType flat{type.dtype, {product(type.shape)}};
  const Indices axes = axes_of(flat.shape);
  Kernel kernel{{{Buffer::Role::Input, flat}, {Buffer::Role::Output, flat}}};
  kernel.stages.push_back({1, flat.shape, axes, kernel.read(0, axes)});
  return kernel;
}

std::optional<Expr> reduction_of(const Stage& stage) {
  std::optional<Expr> reduction;
  for_each_node(stage.value, [&](const Expr& node) {
    if (node.as<expr::Reduction>() != nullptr) reduction = node;
  });
  return reduction;
}

Expr with_reduction(const Stage& stage, const Expr& replacement) {
  return transform(stage.value, [&](const Expr& node) {
    return node.as<expr::Reduction>() != nullptr ? replacement : node;
  });
}

std::string index_complaint(const std::vector<std::string>& sources, const Sym& extent) {
  return fmt::format(
      "{}: an index is out of range{}", describe_sources(sources),
      extent.is_constant() ? fmt::format(" for an axis of {} elements", extent) : "");
}

std::vector<expr::Read> reads_in(const Expr& value) {
  std::vector<expr::Read> reads;
  for_each_node(value, [&](const Expr& node) {
    if (const auto* read = node.as<expr::Read>()) reads.push_back(*read);
  });
  return reads;
}

std::set<int> buffers_read(const Expr& value) {
  std::set<int> buffers;
  for (const expr::Read& read : reads_in(value)) buffers.insert(read.buffer);
  return buffers;
}

std::vector<expr::Read> reads_of(const Expr& value, int buffer) {
  std::vector<expr::Read> reads;
  for_each_node(value, [&](const Expr& node) {
    const auto* read = node.as<expr::Read>();
    if (read != nullptr && read->buffer == buffer) reads.push_back(*read);
  });
  return reads;
}

size_t count_reads(const Kernel& kernel, int buffer) {
  size_t count = 0;
  for (const Stage& stage : kernel.stages) count += reads_of(stage.value, buffer).size();
  return count;
}

Expr replace_reads(const Expr& value, int buffer,
                   const std::function<Expr(const Indices&)>& replacement) {
  return transform(value, [&](const Expr& node) {
    const auto* read = node.as<expr::Read>();
    return read != nullptr && read->buffer == buffer ? replacement(read->indices) : node;
  });
}

std::optional<size_t> stage_of_local(const Kernel& kernel, int buffer) {
  if (kernel.buffers[buffer].role != Buffer::Role::Local) return std::nullopt;
  return std::ranges::find(kernel.stages, buffer, &Stage::buffer) - kernel.stages.begin();
}

Sym terms_per_point(const Stage& stage) {
  Sym terms = 1;
  if (const std::optional<Expr> reduction = reduction_of(stage)) {
    for (const Sym& variable : reduction->as<expr::Reduction>()->variables)
      terms *= variable.atom()->extent();
  }
  return terms;
}

Sym count_operations(const Kernel& kernel) {
  Sym total = 0;
  for (const Stage& stage : kernel.stages) {
    Sym per_point = count_arithmetic(stage.value);
    if (const std::optional<Expr> reduction = reduction_of(stage)) {
      // Widening a factor is a part of loading it.
      int64_t per_term = 1;
      for_each_node(*reduction, [&](const Expr& node) {
        per_term += node.as<Op>() != nullptr && !node.is(Op::Cast) ? 1 : 0;
      });
      per_point += terms_per_point(stage) * per_term - count_arithmetic(*reduction);
    }
    total += per_point * product(stage.domain);
  }
  return total;
}

void inline_stage(Kernel& kernel, size_t stage) {
  const Stage producer = kernel.stages.at(stage);
  kernel.stages.erase(kernel.stages.begin() + static_cast<ptrdiff_t>(stage));
  for (Stage& consumer : kernel.stages) {
    consumer.value = replace_reads(consumer.value, producer.buffer, [&](const Indices& indices) {
      return substitute(producer.value, axes_to(indices));
    });
  }
}

Kernel postponing(Kernel kernel, std::set<int> buffers) {
  for (const Stage& stage : kernel.stages) {
    const auto is_read = [&](int buffer) { return !reads_of(stage.value, buffer).empty(); };
    if (std::ranges::any_of(buffers, is_read)) buffers.insert(stage.buffer);
  }
  std::ranges::stable_partition(
      kernel.stages, [&](int buffer) { return !buffers.contains(buffer); }, &Stage::buffer);
  return kernel;
}

std::string to_string(const Kernel& kernel) {
  std::string text;
  for (int buffer = 0; buffer < kernel.buffers.size(); ++buffer) {
    text +=
        fmt::format("{}: {}{}{}\n", kernel.name_of(buffer), to_string(kernel.buffers[buffer].type),
                    kernel.buffers[buffer].is_counting ? " counting" : "",
                    kernel.buffers[buffer].is_small ? " small" : "");
  }
  if (kernel.sequential) text += to_string(*kernel.sequential) + "\n";
  // A scatter's complaints name its source.
  if (kernel.sequential && kernel.sequential->is<Scatter>())
    text += fmt::format("  for {:?}\n", describe_sources(kernel.sequential->sources));
  for (const Stage& stage : kernel.stages) {
    const bool whole = stage.domain == kernel.buffers[stage.buffer].type.shape;
    text += fmt::format("{}{}{} = {}\n", kernel.name_of(stage.buffer), to_string(stage.position),
                        whole ? "" : " over " + to_string(stage.domain),
                        to_string(stage.value, [&](int buffer) { return kernel.name_of(buffer); }));
    for_each_node(stage.value, [&](const Expr& node) {
      if (const auto* lookup = node.as<expr::Lookup>())
        text += fmt::format("  {} or fail {:?}\n", lookup->variable, lookup->complaint);
    });
  }
  return text;
}

}  // namespace ferrule
