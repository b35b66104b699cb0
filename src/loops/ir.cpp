#include "loops/ir.hpp"

#include <fmt/format.h>

#include "graph/print.hpp"
#include "support/overloaded.hpp"
#include "support/target.hpp"

namespace ferrule::loops {
namespace {

std::string name_of(const Temp& temp) { return fmt::format("v{}", temp.id); }
std::string name_of(const Register& target) { return fmt::format("acc{}", target.id); }

std::string type_of(const Temp& temp) {
  return fmt::format("{}{}", short_name_of(temp.dtype),
                     temp.lanes == 1 ? "" : fmt::format("x{}", temp.lanes));
}

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function) {}

  std::string run() {
    for (const int argument : function_.arguments) declare("argument", function_.buffers[argument]);
    for (const Buffer& buffer : function_.buffers) {
      if (buffer.scope == Buffer::Scope::Constant) declare("constant", buffer);
      if (buffer.scope == Buffer::Scope::Call) declare("scratch", buffer);
      if (buffer.scope == Buffer::Scope::Thread) declare("thread scratch", buffer);
      if (buffer.scope == Buffer::Scope::Block) declare("block scratch", buffer);
    }
    for (const Statement& statement : function_.body) print(statement);
    return std::move(text_);
  }

 private:
  void line(const std::string& text) { text_ += std::string(depth_ * 2, ' ') + text + '\n'; }

  void declare(std::string_view kind, const Buffer& buffer) {
    line(fmt::format("{} {}: {}", kind, buffer.name, to_string(buffer.type)));
  }

  std::string element(int buffer, const Sym& offset) const {
    return fmt::format("{}[{}]", function_.buffers[buffer].name, offset);
  }

  std::string print(const Operation& operation, const std::vector<Temp>& temps) const {
    std::vector<std::string> names;
    names.reserve(temps.size());
    for (const Temp& temp : temps) names.push_back(name_of(temp));
    const std::string arguments = fmt::to_string(fmt::join(names, ", "));
    return match(
        operation, [&](Scalar literal) { return to_string(literal); },
        [&](Op op) { return fmt::format("{}({})", ferrule::name_of(op), arguments); },
        [&](const Register& source) { return name_of(source); },
        [&](const Index& index) { return to_string(index.value); },
        [&](const Load& load) {
          return element(load.buffer, load.offset) + (temps.empty() ? "" : " where " + arguments);
        },
        [&](const Mask& mask) {
          return fmt::format("{} >= 0", mask.base + Sym::size("lane") * mask.stride);
        },
        [&](const Pack&) { return fmt::format("{{{}}}", arguments); },
        [&](const Slice& slice) { return fmt::format("{}[{}:]", arguments, slice.first); },
        [&](const Shuffle& shuffle) {
          return fmt::format("shuffle({})[{}]", arguments, fmt::join(shuffle.picks, ", "));
        },
        [&](const Dot&) { return fmt::format("dot({})", arguments); },
        [&](const MultiplyFractions&) { return fmt::format("multiply_fractions({})", arguments); },
        [&](const MultiplyHigh&) { return fmt::format("multiply_high({})", arguments); },
        [&](const Saturate& to) { return fmt::format("saturate{}({})", to.bits, arguments); },
        [&](const Widen& widen) { return fmt::format("widen({}[{}::2])", arguments, widen.first); },
        [&](const Across& across) {
          return fmt::format("{}({}) across {} threads", ferrule::name_of(across.op), arguments,
                             across.threads);
        },
        [&](const MatrixStep&) { return fmt::format("matrix_step({})", arguments); });
  }

  void print(const std::string& heading, const Block& block) {
    line(heading + ":");
    ++depth_;
    for (const Statement& statement : block) print(statement);
    --depth_;
  }

  void print(const Statement& statement) {
    match(
        statement.kind,
        [&](const Define& define) {
          line(fmt::format("{}: {} = {}", name_of(define.result), type_of(define.result),
                           print(define.operation, define.arguments)));
        },
        [&](const Assign& assign) {
          line(fmt::format("{} = {}", name_of(assign.target), name_of(assign.value)));
        },
        [&](const Bind& bind) { line(fmt::format("{} = {}", bind.variable, name_of(bind.value))); },
        [&](const Store& store) {
          line(fmt::format("{}{} = {}{}", store.is_streamed ? "stream " : "",
                           element(store.buffer, store.offset), name_of(store.value),
                           store.mask ? " where " + name_of(*store.mask) : ""));
        },
        [&](const Prefetch& prefetch) {
          line("prefetch " + element(prefetch.buffer, prefetch.offset));
        },
        [&](const Fence&) { line("fence"); },
        [&](const Require& require) {
          line(fmt::format("require {} else {:?}", name_of(require.condition), require.complaint));
        },
        [&](const For& loop) {
          print(fmt::format("{}for {} < {}", loop.parallel ? "parallel " : "", loop.variable,
                            loop.variable.atom()->extent()),
                loop.body);
        },
        [&](const If& branch) {
          print(fmt::format("if {} >= 0", fmt::join(branch.conditions, " >= 0 and ")), branch.then);
          if (!branch.otherwise.empty()) print("else", branch.otherwise);
        },
        [&](const Grid& grid) {
          print(fmt::format("grid of {} < {} with {} < {}", grid.block, grid.blocks(), grid.thread,
                            grid.threads()),
                grid.body);
        },
        [&](const Barrier&) { line("barrier"); });
  }

  const Function& function_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

Sym padded_bytes(const Buffer& buffer) {
  return ceil_div(product(buffer.type.shape) * size_of(buffer.type.dtype), kCacheLineBytes) *
         kCacheLineBytes;
}

Sym scratch_bytes(const Function& function, Buffer::Scope scope) {
  Sym total = 0;
  for (const Buffer& buffer : function.buffers)
    total += buffer.scope == scope ? padded_bytes(buffer) : 0;
  return total;
}

std::string to_string(const Function& function) { return Printer(function).run(); }

}  // namespace ferrule::loops
