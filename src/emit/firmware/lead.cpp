#include "emit/firmware/lead.hpp"

#include <map>

#include "support/arithmetic.hpp"
#include "support/overloaded.hpp"

namespace ferrule::firmware {
namespace {

/// The turns of nested loops that are told apart. Any more are taken several at a time.
constexpr int64_t kMaxTurns = 1024;

struct Bounds {
  int64_t low = 0;
  int64_t high = 0;
};

class Tracer {
 public:
  Tracer(const loops::Function& function, int input, int output)
      : input_(input),
        output_(output),
        input_size_(size_of(function.buffers[input].type.dtype)),
        output_size_(size_of(function.buffers[output].type.dtype)),
        output_elements_(product(function.buffers[output].type.shape).value()),
        finder_(product(function.buffers[input].type.shape).value() * input_size_) {
    walk(function.body, kMaxTurns, Pass::InOrder);
  }

  int64_t lead() const { return finder_.lead(); }

 private:
  /// Turns that are taken together count as all their stores, and then all their loads.
  enum class Pass : uint8_t { InOrder, Stores, Loads };

  Bounds bounds_of(const AtomRef& atom) const {
    if (atom->is_leaf()) {
      const auto found = variables_.find(atom->number);
      return found != variables_.end() ? found->second : Bounds{0, atom->extent().highest() - 1};
    }
    const Bounds a = bounds_of(atom->left);
    const Bounds b = bounds_of(atom->right);
    if (atom->kind == Atom::Kind::Min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
    if (atom->kind == Atom::Kind::Max) return {std::max(a.low, b.low), std::max(a.high, b.high)};
    if (b.low != b.high || b.low < 1) return {to_sym(atom).lowest(), to_sym(atom).highest()};
    const Bounds quotient{floor_div(a.low, b.low), floor_div(a.high, b.low)};
    if (atom->kind == Atom::Kind::Div) return quotient;
    return quotient.low == quotient.high ? Bounds{floor_mod(a.low, b.low), floor_mod(a.high, b.low)}
                                         : Bounds{0, b.low - 1};
  }

  Bounds bounds_of(const Sym& value) const {
    Bounds sum{value.constant_term(), value.constant_term()};
    for (const Term& term : value.terms()) {
      Bounds part{term.coefficient, term.coefficient};
      for (const AtomRef& factor : term.factors) {
        const auto [low, high] = bounds_of(factor);
        const auto [least, most] =
            std::minmax({checked_mul(part.low, low), checked_mul(part.low, high),
                         checked_mul(part.high, low), checked_mul(part.high, high)});
        part = {least, most};
      }
      sum = {checked_add(sum.low, part.low), checked_add(sum.high, part.high)};
    }
    return sum;
  }

  void walk(const loops::Block& block, int64_t turns, Pass pass) {
    for (const loops::Statement& statement : block) {
      match(
          statement.kind,
          [&](const loops::Define& define) {
            const auto* load = std::get_if<loops::Load>(&define.operation);
            if (load != nullptr && load->buffer == input_ && pass != Pass::Stores)
              finder_.load_from(bounds_of(load->offset).low * input_size_);
          },
          [&](const loops::Store& store) {
            if (store.buffer != output_ || pass == Pass::Loads) return;
            const int64_t end = bounds_of(store.offset).high + store.value.lanes;
            finder_.store_below(std::min(end, output_elements_) * output_size_);
          },
          [&](const loops::For& loop) {
            pass == Pass::InOrder ? walk_turns(loop, turns) : walk(loop.body, 0, pass);
          },
          [&](const loops::If& branch) {
            bool may_hold = true;
            bool may_fail = false;
            for (const Sym& condition : branch.conditions) {
              const Bounds bounds = bounds_of(condition);
              may_hold = may_hold && bounds.high >= 0;
              may_fail = may_fail || bounds.low < 0;
            }
            if (may_hold) walk(branch.then, turns, pass);
            if (may_fail) walk(branch.otherwise, turns, pass);
          },
          [](const auto&) {});
    }
  }

  void walk_turns(const loops::For& loop, int64_t turns) {
    const int number = loop.variable.atom()->number;
    const int64_t extent = bounds_of(loop.variable.atom()->extent()).high;
    const int64_t together = ceil_div(extent, turns);
    for (int64_t first = 0; first < extent; first += together) {
      variables_[number] = {first, std::min(first + together, extent) - 1};
      if (together == 1) {
        walk(loop.body, turns / extent, Pass::InOrder);
        continue;
      }
      walk(loop.body, 0, Pass::Stores);
      walk(loop.body, 0, Pass::Loads);
    }
    variables_.erase(number);
  }

  int input_;
  int output_;
  int64_t input_size_;
  int64_t output_size_;
  int64_t output_elements_;
  LeadFinder finder_;
  std::map<int, Bounds> variables_;  ///< By number. Any other may have all its values.
};

}  // namespace

int64_t find_lead(const loops::Function& function, int input, int output) {
  return Tracer(function, input, output).lead();
}

}  // namespace ferrule::firmware
