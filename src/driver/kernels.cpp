#include "driver/kernels.hpp"

#include <algorithm>

#include "emit/assembly.hpp"
#include "graph/random.hpp"
#include "schedule/gpu/schedule.hpp"
#include "support/dot_product.hpp"
#include "support/parallel.hpp"

namespace ferrule {
namespace {

using formats::Metadata;

std::optional<Metadata::Term::Extent> find_extent(const loops::Function& function,
                                                  const Sym& extent) {
  for (size_t argument = 0; argument < function.arguments.size(); ++argument) {
    const Shape& shape = function.buffers[function.arguments[argument]].type.shape;
    if (const auto found = std::ranges::find(shape, extent); found != shape.end())
      return Metadata::Term::Extent{argument, static_cast<size_t>(found - shape.begin())};
  }
  return std::nullopt;
}

/// A count in terms of the extents of a function's arguments. Empty if it cannot be put so.
std::vector<Metadata::Term> in_extents(const Sym& count, const loops::Function& function) {
  std::vector<Metadata::Term> terms{{count.constant_term()}};
  for (const Term& term : count.terms()) {
    terms.push_back({term.coefficient});
    for (const AtomRef& factor : term.factors) {
      const std::optional<Metadata::Term::Extent> extent = find_extent(function, to_sym(factor));
      if (!extent) return {};
      terms.back().extents.push_back(*extent);
    }
  }
  return terms;
}

Program::Kernel describe(std::string symbol, const Sym& flops, const loops::Function& function) {
  using Scope = loops::Buffer::Scope;
  const auto count = [](const Sym& value) {
    return static_cast<uint64_t>(value.is_constant() ? value.value() : 0);
  };
  return {std::move(symbol),
          count(flops),
          count(scratch_bytes(function, Scope::Call)),
          count(scratch_bytes(function, Scope::Thread)),
          flops.is_constant() ? std::vector<Metadata::Term>() : in_extents(flops, function),
          function.device != kDLCPU};
}

}  // namespace

void dump_code(const Dump& dump, const std::string& name, const loops::Function& function,
               const llvm_backend::ObjectCode& code) {
  dump.kernel(name, "ll", [&] { return code.llvm_ir; });
  dump.kernel(name, "s", [&] { return code.assembly; });
  if (function.device != kDLCPU)
    dump.kernel(name, function.device == kDLCUDA ? "cu" : "cl", [&] { return code.device_source; });
}

Target KernelSet::needed_target() const {
  const auto uses_it = [](const Entry& entry) { return entry.schedule.uses_dot_extension; };
  return std::ranges::any_of(entries_, uses_it) ? *target_ : without_dot_extension(*target_);
}

int KernelSet::add(const Kernel& kernel, bool is_on_gpu) {
  // A size that the stages no longer mention is still an argument.
  return add(fmt::format("{} {}\n{}", is_on_gpu ? "gpu" : "cpu", kernel.sizes, to_string(kernel)),
             {.kernel = kernel, .is_on_gpu = is_on_gpu});
}

int KernelSet::add(loops::Function function, std::string kind) {
  std::string text = to_string(function);
  return add(std::move(text), {std::nullopt, {std::move(function), {}, std::move(kind)}});
}

int KernelSet::add(const LoweredExtern& lowered, const ExternalFunction& function) {
  const std::string symbol =
      counts_draws(function) ? symbol_prefix(options_->name) + "count_draws" : function.symbol;
  return add(function.symbol,
             {.schedule = {lowered.function},
              .callee = {{function.callee, static_cast<int>(lowered.sizes.size())}},
              .description = {symbol + suffix_, function.flops, function.workspace_bytes}});
}

int KernelSet::add(std::string text, Entry entry) {
  const auto [found, is_new] =
      numbers_.try_emplace(std::move(text), static_cast<int>(entries_.size()));
  if (is_new) entries_.push_back(std::move(entry));
  return found->second;
}

void KernelSet::generate() {
  const size_t first = objects_.size();
  const size_t count = entries_.size() - first;
  descriptions_.resize(entries_.size());
  objects_.resize(entries_.size());
  parallel_for(
      count, [&](size_t index) { generate(first + index); },
      [&](size_t done) {
        if (options_->progress) options_->progress({"generating kernels", done, count});
      });
}

void KernelSet::generate(size_t number) {
  Entry& entry = entries_[number];
  const std::optional<Kernel>& kernel = entry.kernel;
  if (kernel) {
    entry.schedule = entry.is_on_gpu ? gpu::schedule(*kernel, target_->gpu.value())
                                     : cpu::schedule(*kernel, *target_);
  }
  loops::Function& function = entry.schedule.function;
  const std::string symbol = entry.callee ? entry.description.symbol
                                          : fmt::format("{}{}_{}{}", symbol_prefix(options_->name),
                                                        entry.schedule.kind, number, suffix_);
  descriptions_[number] = entry.callee
                              ? entry.description
                              : describe(symbol, kernel ? count_operations(*kernel) : 0, function);
  if (kernel) dump_->kernel(symbol, "stages", [&] { return to_string(*kernel); });
  dump_->kernel(symbol, "loops", [&] { return to_string(function); });
  if (options_->keep_parts && !entry.callee) entry.listing = to_string(function);

  const Target target =
      entry.schedule.uses_dot_extension ? *target_ : without_dot_extension(*target_);
  llvm_backend::ObjectCode code =
      llvm_backend::generate(function, symbol, target, dump_->is_enabled(), entry.callee);
  dump_code(*dump_, symbol, function, code);
  objects_[number] = std::move(code.elf);
  function.body.clear();
}

}  // namespace ferrule
