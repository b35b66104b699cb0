#include "graph/random.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "graph/builder.hpp"

namespace ferrule {
namespace {

constexpr std::string_view kCounter = "__count";

using Words = std::array<Expr, 2>;

Expr shifted(Op op, const Expr& x, int count) { return apply(op, {x, x.like(count)}); }
Expr exclusive_or(const Expr& a, const Expr& b) { return apply(Op::Xor, {a, b}); }

/// From Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
Words threefry(const Words& key, const Words& counter) {
  constexpr int kRounds = 20;
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  const std::array keys{key[0], key[1],
                        exclusive_or(exclusive_or(key[0], key[1]), key[0].like(0x1BD11BDA))};
  Expr a = counter[0] + keys[0];
  Expr b = counter[1] + keys[1];
  for (int round = 0; round < kRounds; ++round) {
    const int rotation = kRotations.at(round % 8);
    a = a + b;
    b = exclusive_or(a, apply(Op::Or, {shifted(Op::ShiftLeft, b, rotation),
                                       shifted(Op::ShiftRight, b, 32 - rotation)}));
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    a = a + keys.at(injection % 3);
    b = b + (keys.at((injection + 1) % 3) + b.like(injection));
  }
  return {a, b};
}

/// A tensor whose element is `shape_bits` of 64 random ones.
Value draw(Graph& graph, const Shape& shape, uint32_t seed,
           const std::function<Expr(const Words&)>& shape_bits) {
  // Each draw has a function of its own, so that no two are merged.
  const Extern counter{
      std::make_shared<const ExternalFunction>(ExternalFunction{std::string(kCounter)})};
  const Value number = add_extern(graph, counter, {}, {{DType::U32, {}}}).front();
  return map({broadcast_to(number, shape)}, [&](std::span<const Expr> operands) {
    const Expr position = Expr::index(flatten(axes_of(shape), shape));
    return shape_bits(threefry(
        {operands[0].like(seed), operands[0]},
        {cast(position, DType::U32), cast(shifted(Op::ShiftRight, position, 32), DType::U32)}));
  });
}

/// The first `count` bits of a word, fewer than 32, as a fraction.
Expr fraction(const Expr& word, int count, DType dtype) {
  const Expr whole = cast(cast(shifted(Op::ShiftRight, word, 32 - count), DType::I32), dtype);
  return whole * whole.like(std::ldexp(1, -count));
}

}  // namespace

Value random_uniform(Graph& graph, DType dtype, const Shape& shape, uint32_t seed) {
  return draw(graph, shape, seed, [&](const Words& words) {
    const Expr high = fraction(words[0], 24, dtype);
    return dtype == DType::F32 ? high : high + fraction(words[1], 29, dtype) * high.like(0x1p-24);
  });
}

Value random_normal(Graph& graph, DType dtype, const Shape& shape, uint32_t seed) {
  // Box and Muller's transform.
  return draw(graph, shape, seed, [&](const Words& words) {
    const Expr turn = fraction(words[1], 31, dtype);
    const Expr level = fraction(words[0], 31, dtype) + turn.like(0x1p-32);
    return apply(Op::Sqrt, {apply(Op::Log, {level}) * level.like(-2)}) *
           apply(Op::Cos, {turn * turn.like(2 * std::numbers::pi)});
  });
}

bool counts_draws(const ExternalFunction& function) { return function.symbol == kCounter; }

}  // namespace ferrule
