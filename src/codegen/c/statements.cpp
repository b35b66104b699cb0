#include "codegen/c/statements.hpp"

#include <algorithm>
#include <array>

#include "codegen/c/operators.hpp"
#include "runtime/formats/device_program.hpp"
#include "support/overloaded.hpp"

namespace ferrule::c_backend {
namespace {

constexpr int kMaxVectorLanes = 8;
constexpr int kMaxUnrolledTurns = 16;

std::string name_of(const loops::Register& target, int lane) {
  return fmt::format("acc{}_{}", target.id, lane);
}

std::string name_of(const loops::Temp& temp, int lane) {
  return fmt::format("v{}_{}", temp.id, lane);
}

/// The most elements that one instruction can move, given what is known of their address.
int run_length(const Sym& offset, DType dtype, int lanes) {
  int length = std::min(kMaxVectorLanes, formats::kDeviceAlignment / size_of(dtype));
  while (lanes % length != 0 || offset % length != 0) length /= 2;
  return length;
}

}  // namespace

StatementPrinter::StatementPrinter(const loops::Function& function, const loops::Grid& grid,
                                   std::vector<std::string>& complaints)
    : function_(function),
      dialect_(dialect_of(function.device)),
      threads_(grid.threads()),
      complaints_(complaints) {
  for (const auto& [variable, value] : {std::pair(grid.block, "BLOCK"), {grid.thread, "THREAD"}}) {
    if (variable.is_constant()) continue;
    out_.line("const {} = {};", IndexPrinter::declaration(variable), value);
    indices_.start(variable);
  }
  print(grid.body);
}

void StatementPrinter::print(const loops::Block& block) {
  for (const loops::Statement& statement : block)
    std::visit([&](const auto& kind) { this->print(kind); }, statement.kind);
}

StatementPrinter::Lanes StatementPrinter::declare(const loops::Temp& result,
                                                  const std::function<std::string(int)>& value) {
  Lanes names;
  for (int lane = 0; lane < result.lanes; ++lane) {
    names.push_back(name_of(result, lane));
    out_.line("{} {} = {};", type_name(result.dtype), names.back(), value(lane));
  }
  return names;
}

StatementPrinter::Lanes StatementPrinter::joined_arguments(const loops::Define& define) const {
  Lanes all;
  for (const loops::Temp& argument : define.arguments) all = joined(all, temps_.at(argument.id));
  return all;
}

void StatementPrinter::print(const loops::Define& define) {
  const loops::Temp& result = define.result;
  temps_[result.id] = match(
      define.operation, [&](Scalar value) { return Lanes(result.lanes, literal(value)); },
      [&](Op op) { return apply(op, define); },
      [&](const loops::Register& source) {
        return declare(result, [&](int lane) { return name_of(source, lane); });
      },
      [&](const loops::Index& index) {
        return declare(result, [&](int) { return indices_.value(index.value); });
      },
      [&](const loops::Load& operation) { return load(operation, define); },
      [&](const loops::Mask& mask) {
        return declare(
            result, [&](int lane) { return indices_.all_hold({mask.base + mask.stride * lane}); });
      },
      [&](const loops::Pack&) {
        Lanes lanes = joined_arguments(define);
        lanes.resize(result.lanes, std::string(lanes.front()));
        return lanes;
      },
      [&](const loops::Slice& slice) {
        const Lanes all = joined_arguments(define);
        return Lanes(all.begin() + slice.first, all.begin() + slice.first + result.lanes);
      },
      [&](const loops::Shuffle& shuffle) {
        std::vector<int> picks = shuffle.picks;
        std::ranges::replace(picks, loops::Shuffle::kUnused, 0);
        return select_items(joined_arguments(define), picks);
      },
      [&](const loops::Across& across) { return combine(across, define); },
      [&](const loops::MatrixStep&) { return multiply(define); },
      [](const auto&) -> Lanes { bug("an operation of a CPU is in a grid"); });
}

StatementPrinter::Lanes StatementPrinter::apply(Op op, const loops::Define& define) {
  return declare(define.result, [&](int lane) {
    Lanes operands;
    for (const loops::Temp& argument : define.arguments)
      operands.push_back(temps_.at(argument.id).at(lane));
    return spell(op, define.result.dtype, define.arguments.back().dtype, operands);
  });
}

// Memory.

void StatementPrinter::for_each_run(int buffer, const Sym& offset, const loops::Temp& value,
                                    const Lanes& mask, const Access& access) {
  buffers_.insert(buffer);
  const loops::Buffer& memory = function_.buffers[buffer];
  const auto element = [&](int lane) {
    return fmt::format("{}[{}]", memory.name, indices_.value(offset + lane));
  };
  const int length = run_length(offset, value.dtype, value.lanes);
  const auto access_all = [&] {
    const std::string pointer =
        fmt::format("({} {}*)", memory.scope == loops::Buffer::Scope::Block ? "SHARED" : "GLOBAL",
                    stored_type_name(value.dtype, length));
    for (int first = 0; first < value.lanes; first += length)
      access(length == 1 ? element(first) : "*" + pointer + "&" + element(first), first, length);
  };
  const auto access_each = [&] {
    for (int lane = 0; lane < value.lanes; ++lane)
      indices_.block(fmt::format("if ({})", mask[lane]), [&] { access(element(lane), lane, 1); });
  };
  if (mask.empty()) return access_all();
  if (length == 1) return access_each();
  indices_.block(fmt::format("if ({})", fmt::join(mask, " && ")), access_all, access_each);
}

StatementPrinter::Lanes StatementPrinter::load(const loops::Load& load,
                                               const loops::Define& define) {
  const loops::Temp& result = define.result;
  const Lanes mask = joined_arguments(define);
  Lanes names = mask.empty() ? Lanes(result.lanes) : declare(result, [](int) { return "0"; });
  const auto take = [&](int lane, const std::string& value) {
    if (mask.empty()) names[lane] = name_of(result, lane);
    out_.line("{}{} = {};", mask.empty() ? type_name(result.dtype) + " " : "", names[lane], value);
  };
  for_each_run(load.buffer, load.offset, result, mask,
               [&](const std::string& place, int first, int count) {
                 if (count == 1) return take(first, place);
                 const std::string run = name_of(result, first) + "_run";
                 out_.line("const {} {} = {};", stored_type_name(result.dtype, count), run, place);
                 for (int lane = 0; lane < count; ++lane)
                   take(first + lane, fmt::format("{}.s{}", run, lane));
               });
  return names;
}

void StatementPrinter::print(const loops::Store& store) {
  const std::span<const std::string> values = temps_.at(store.value.id);
  for_each_run(store.buffer, store.offset, store.value,
               store.mask ? temps_.at(store.mask->id) : Lanes(),
               [&](const std::string& place, int first, int count) {
                 if (count == 1) return out_.line("{} = {};", place, values[first]);
                 out_.line("{{ const {} run = {{{}}}; {} = run; }}",
                           stored_type_name(store.value.dtype, count),
                           fmt::join(values.subspan(first, count), ", "), place);
               });
}

// Warps.

std::string StatementPrinter::exchange(DType dtype, int per_thread) {
  exchanges_[dtype] = std::max(exchanges_[dtype], threads_ * per_thread);
  return fmt::format("exchange_{}", short_name_of(dtype));
}

StatementPrinter::Lanes StatementPrinter::combine(const loops::Across& across,
                                                  const loops::Define& define) {
  FERRULE_ASSERT(threads_ % loops::kWarpThreads == 0);
  const loops::Temp& result = define.result;
  const Lanes own = joined_arguments(define);
  const auto fold = [&](const std::string& heading, const Lanes& totals, const auto& other) {
    out_.block(heading, [&] {
      for (int lane = 0; lane < result.lanes; ++lane) {
        const std::array operands{totals[lane], fmt::format("other{}", lane)};
        out_.line("const {} {} = {};", type_name(result.dtype), operands[1], other(lane));
        out_.line("{} = {};", totals[lane], spell(across.op, result.dtype, result.dtype, operands));
      }
    });
  };
  if (dialect_.has_shuffles) {
    const Lanes totals = declare(result, [&](int lane) { return own[lane]; });
    fold(fmt::format("for (int step = {}; step > 0; step /= 2)", across.threads / 2), totals,
         [&](int lane) { return fmt::format("shuffle({}, step)", totals[lane]); });
    return totals;
  }
  const std::string array = exchange(result.dtype, result.lanes);
  const auto in_run = [&](int lane, std::string_view step) {
    return fmt::format("{0}[{1} + THREAD / {2} * {2} + {3}]", array, lane * threads_,
                       across.threads, step);
  };
  for (int lane = 0; lane < result.lanes; ++lane)
    out_.line("{}[{} + THREAD] = {};", array, lane * threads_, own[lane]);
  out_.line("BARRIER;");
  const Lanes totals = declare(result, [&](int lane) { return in_run(lane, "0"); });
  fold(fmt::format("for (int step = 1; step < {}; ++step)", across.threads), totals,
       [&](int lane) { return in_run(lane, "step"); });
  out_.line("BARRIER;");
  return totals;
}

StatementPrinter::Lanes StatementPrinter::multiply(const loops::Define& define) {
  const auto array_of = [&](int position) {
    const loops::Temp& argument = define.arguments[position];
    const std::string name = fmt::format("v{}_{}", define.result.id, "abc"[position]);
    out_.line("{} {}[] = {{{}}};", type_name(argument.dtype), name,
              fmt::join(temps_.at(argument.id), ", "));
    return name;
  };
  const std::string factors = fmt::to_string(fmt::join(Lanes{array_of(0), array_of(1)}, ", "));
  const std::string memory = dialect_.has_shuffles ? "" : exchange(DType::F32, kMatrixStepFloats);
  if (!dialect_.has_shuffles) out_.line("lay_out({}, {}); BARRIER;", memory, factors);
  const std::string sums = array_of(2);
  out_.line("matrix_step({}, {});", dialect_.has_shuffles ? factors : memory, sums);
  const Lanes results =
      declare(define.result, [&](int lane) { return fmt::format("{}[{}]", sums, lane); });
  if (!dialect_.has_shuffles) out_.line("BARRIER;");
  return results;
}

// Variables and control.

void StatementPrinter::print(const loops::Assign& assign) {
  const bool is_new = registers_.insert(assign.target.id).second;
  for (int lane = 0; lane < assign.target.lanes; ++lane) {
    out_.line("{}{} = {};", is_new ? type_name(assign.target.dtype) + " " : "",
              name_of(assign.target, lane), temps_.at(assign.value.id).at(lane));
  }
}

void StatementPrinter::print(const loops::Bind& bind) {
  out_.line("const {} = {};", IndexPrinter::declaration(bind.variable),
            temps_.at(bind.value.id).front());
  indices_.start(bind.variable);
}

void StatementPrinter::print(const loops::Require& require) {
  const size_t number = add_complaint(complaints_, require.complaint);
  out_.line("if (!{}) complain(fault, first_complaint + {});",
            temps_.at(require.condition.id).front(), number);
}

void StatementPrinter::print(const loops::For& loop) {
  const bool unrolls = loop.variable.atom()->extent().highest() <= kMaxUnrolledTurns &&
                       std::ranges::none_of(loop.body, [](const loops::Statement& statement) {
                         return std::holds_alternative<loops::For>(statement.kind);
                       });
  indices_.loop(unrolls ? "UNROLL " : "", loop.variable, [&] { print(loop.body); });
}

void StatementPrinter::print(const loops::If& branch) {
  const Body otherwise = [&] { print(branch.otherwise); };
  indices_.branch(
      branch.conditions, [&] { print(branch.then); },
      branch.otherwise.empty() ? Body() : otherwise);
}

}  // namespace ferrule::c_backend
