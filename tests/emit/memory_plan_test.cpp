#include "emit/memory_plan.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>

#include "emit/graph_module.hpp"
#include "tests/emit/builder.hpp"

namespace ferrule::test {
namespace {

bool share(const Program& program, TensorId a, TensorId b) {
  const MemoryPlan plan = plan_memory(program);
  return plan.places[a].storage_id == plan.places[b].storage_id;
}

TEST(InPlace, TakesOverATensorThatNothingReadsLater) {
  ProgramBuilder b;
  const TensorId first = b.call("f", {b.input("x", {16})});
  const TensorId second = b.call("f", {first, first}, {{0, 0}, {1, 0}});
  b.output("y", b.call("f", {second}));
  EXPECT_TRUE(share(b.program, first, second));
  EXPECT_EQ(plan_memory(b.program).arena_bytes, 64);
}

TEST(InPlace, SparesInputsAndWeightsUnderAnyShape) {
  ProgramBuilder b;
  const TensorId x = b.input("x", {4});
  const TensorId weight = b.weight({1, 2, 3, 4});
  const TensorId y =
      b.call("f", {b.reshape(x, {2, 2}), b.reshape(weight, {2, 2})}, {{0, 0}, {1, 0}});
  b.output("y", y);
  EXPECT_FALSE(share(b.program, x, y));
  EXPECT_FALSE(share(b.program, weight, y));
}

TEST(InPlace, SparesWhatIsLiveThroughAReshape) {
  ProgramBuilder b;
  const TensorId first = b.call("f", {b.input("x", {4})});
  const TensorId view = b.reshape(first, {2, 2});
  const TensorId second = b.call("f", {first}, {{0, 0}});
  b.output("y", b.call("f", {second, view}));
  EXPECT_FALSE(share(b.program, first, second));
}

TEST(InPlace, SparesWhatAnotherOperandReads) {
  ProgramBuilder b;
  const TensorId first = b.call("f", {b.input("x", {4})});
  const TensorId second = b.call("f", {first, b.reshape(first, {2, 2})}, {{0, 0}});
  b.output("y", second);
  EXPECT_FALSE(share(b.program, first, second));
}

/// Calls with odd and empty sizes, several outputs, dead results, reshapes and updates in place.
Program random_program(unsigned seed) {
  std::minstd_rand random(seed);
  const auto below = [&](size_t bound) { return static_cast<int>(random() % bound); };
  ProgramBuilder b;
  const auto size_of = [&](TensorId id) { return element_count(b.program.tensors[id].shape); };
  const auto pick = [&] {
    const size_t count = b.program.tensors.size();
    return static_cast<TensorId>(count) - 1 -
           below(below(4) == 0 ? count : std::min<size_t>(count, 3));
  };
  b.input("x", {below(100)});
  b.weight(std::vector<float>(below(100)));
  for (int calls = below(40); calls > 0; --calls) {
    if (const TensorId source = pick(); below(5) == 0) {
      b.reshape(source, {1, size_of(source)});
      continue;
    }
    std::vector<TensorId> inputs(1 + below(3));
    std::ranges::generate(inputs, pick);
    std::vector<TensorId> outputs;
    std::vector<Program::InPlace> in_place;
    for (int output = 0, count = 1 + below(2); output < count; ++output) {
      const int64_t size = below(2) == 0 ? size_of(inputs[0]) : below(100);
      outputs.push_back(b.tensor({size}));
      for (int input = 0; input < inputs.size(); ++input) {
        if (size_of(inputs[input]) == size && below(4) != 0) in_place.push_back({input, output});
      }
    }
    b.call_into("f", inputs, outputs, in_place);
  }
  for (int outputs = 1 + below(3); outputs > 0; --outputs) b.output("y", pick());
  return b.program;
}

/// Runs a program on memory whose every word says which value is in it. A kernel may write before
/// it reads, except to an operand that it is allowed to update in place.
void simulate(const Program& program, const MemoryPlan& plan, bool use_offsets) {
  std::map<std::pair<int, int64_t>, TensorId> memory;
  std::vector<TensorId> value(program.tensors.size());
  std::iota(value.begin(), value.end(), 0);
  const auto word = [&](TensorId id, int64_t index) -> TensorId& {
    const auto& [storage_id, offset] = plan.places[id];
    return use_offsets && offset ? memory[{-1, *offset / 4 + index}] : memory[{storage_id, index}];
  };
  const auto write = [&](TensorId id) {
    for (int64_t i = 0; i < byte_size(program.tensors[id]) / 4; ++i) word(id, i) = id + 1;
  };
  const auto holds = [&](TensorId id, TensorId expected) {
    for (int64_t i = 0; i < byte_size(program.tensors[id]) / 4; ++i) {
      if (word(id, i) != expected + 1) return false;
    }
    return true;
  };

  std::vector<TensorId> arguments = used_weights(program);
  arguments.push_back(program.inputs[0].tensor);
  std::ranges::for_each(arguments, write);
  for (const Program::Call& call : program.calls) {
    for (const TensorId input : call.inputs) ASSERT_TRUE(holds(input, value[input]));
    if (!call.kernel) {
      value[call.outputs[0]] = value[call.inputs[0]];
      continue;
    }
    std::ranges::for_each(call.outputs, write);
    for (const TensorId output : call.outputs) ASSERT_TRUE(holds(output, output));
    for (int i = 0; i < call.inputs.size(); ++i) {
      const auto updated = [&](Program::InPlace permission) {
        return permission.input == i && holds(call.inputs[i], call.outputs[permission.output]);
      };
      ASSERT_TRUE(holds(call.inputs[i], value[call.inputs[i]]) ||
                  std::ranges::any_of(call.in_place, updated));
    }
  }
  for (const TensorId argument : arguments) ASSERT_TRUE(holds(argument, argument));
  for (const Program::Port& output : program.outputs)
    ASSERT_TRUE(holds(output.tensor, value[output.tensor]));
}

TEST(MemoryPlan, IsRightByStorageIdsAndByOffsets) {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    SCOPED_TRACE(seed);
    const Program program = random_program(seed);
    const MemoryPlan plan = plan_memory(program);
    simulate(program, plan, false);
    simulate(program, plan, true);
    EXPECT_GE(plan.arena_bytes, plan.peak_live_bytes);
    const std::string json = write_graph(generate_graph(program, "m").graph);
    EXPECT_EQ(write_graph(formats::read_graph(json)), json);
  }
}

/// The lifetimes of well-known families of networks, with seeded widths and depths.
class Network {
 public:
  explicit Network(unsigned seed) : random_(seed) {}

  Program residual(int expansion, bool inverted) {
    TensorId x = layer({layer({image_}, 112, 64)}, 56, 64);
    for (int64_t side = 56, width = from(2, 8) * 8; side >= 7;
         side /= 2, width += from(2, 16) * 8) {
      const int64_t inner = inverted ? width * expansion : width;
      const int64_t outer = inverted ? width : width * expansion;
      for (int block = 0, blocks = from(1, 6); block < blocks; ++block) {
        TensorId y =
            layer({layer({x}, block == 0 && side < 56 ? side * 2 : side, inner)}, side, inner);
        if (inverted && from(0, 1) == 0)
          y = layer({y, layer({layer({y}, 1, inner)}, 1, inner)}, side, inner);
        if (block == 0 && !inverted) x = layer({x}, side, outer);
        x = layer(block == 0 && inverted ? std::vector{y} : std::vector{y, x}, side, outer);
      }
    }
    return finish(x);
  }

  /// With `keep_parts`, each layer joins all earlier features anew, as exporters write it.
  Program dense(bool keep_parts) {
    const int64_t growth = from(2, 6) * 8;
    int64_t width = 64;
    TensorId x = layer({layer({image_}, 112, width)}, 56, width);
    for (int64_t side = 56; side >= 7; side /= 2) {
      std::vector parts{x};
      for (int layers = from(4, 24); layers > 0; --layers) {
        parts.push_back(layer({layer({layer({x}, side, width)}, side, 4 * growth)}, side, growth));
        x = layer(keep_parts ? parts : std::vector{x, parts.back()}, side, width += growth);
      }
      width /= 2;
      x = layer({layer({x}, side, width)}, side / 2, width);
    }
    return finish(x);
  }

  Program u_net() { return finish(u_level(image_, 256, from(2, 8) * 8, from(2, 5))); }

 private:
  int from(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  TensorId layer(std::vector<TensorId> inputs, int64_t side, int64_t channels) {
    const TensorId result = builder_.tensor({side, side, channels});
    builder_.call_into("f", std::move(inputs), {result});
    return result;
  }

  TensorId u_level(TensorId x, int64_t side, int64_t width, int depth) {
    const TensorId skip = layer({layer({x}, side, width)}, side, width);
    if (depth == 0) return skip;
    const TensorId below = u_level(layer({skip}, side / 2, width), side / 2, width * 2, depth - 1);
    const TensorId joined =
        layer({skip, layer({below}, side, width * from(1, 2))}, side, width * from(2, 3));
    return layer({layer({joined}, side, width)}, side, width);
  }

  Program finish(TensorId x) {
    builder_.output("y", layer({x}, 1, 1000));
    return builder_.program;
  }

  std::minstd_rand random_;
  ProgramBuilder builder_;
  TensorId image_ = builder_.input("image", {224, 224, 3});
};

TEST(MemoryPlan, PacksNetworksWithinATenthOfTheirPeak) {
  for (unsigned seed = 1; seed <= 25; ++seed) {
    int family = 0;
    for (const Program& program :
         {Network(seed).residual(1, false), Network(seed).residual(4, false),
          Network(seed).residual(6, true), Network(seed).dense(false), Network(seed).dense(true),
          Network(seed).u_net()}) {
      const MemoryPlan plan = plan_memory(program);
      EXPECT_LE(plan.arena_bytes * 10, plan.peak_live_bytes * 11)
          << "seed " << seed << ", family " << family;
      ++family;
    }
  }
}

TEST(MemoryPlan, PacksAChainThatDefeatsLargestFirst) {
  ProgramBuilder b;
  TensorId x = b.input("x", {1});
  for (const int64_t lines : {10, 6, 6, 10, 1}) {
    const TensorId y = b.tensor({lines * 16});
    b.call_into("f", {x}, {y});
    x = y;
  }
  b.output("y", x);
  EXPECT_EQ(plan_memory(b.program).arena_bytes, 16 * 64);
}

TEST(MemoryPlan, StaysRightWithTooManyLiveTensorsToPack) {
  ProgramBuilder b;
  const TensorId x = b.input("x", {16});
  std::vector<TensorId> parts(4000);
  std::ranges::generate(parts, [&] { return b.call("f", {b.call("f", {x})}); });
  b.output("y", b.call("f", parts));
  const MemoryPlan plan = plan_memory(b.program);
  EXPECT_EQ(plan.arena_bytes, 4001 * 64);
  simulate(b.program, plan, true);
}

}  // namespace
}  // namespace ferrule::test
