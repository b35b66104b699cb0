// What `--emit c` promises of its files, and what it refuses.
#include <fmt/format.h>

#include "driver/firmware.hpp"
#include "graph/random.hpp"
#include "graph/sizes.hpp"
#include "tests/firmware/c_harness.hpp"
#include "tests/firmware/int8_networks.hpp"
#include "tests/runtime/helpers.hpp"

namespace ferrule::harness {
namespace {

using testing::HasSubstr;

constexpr std::string_view kWarnings = "-pedantic -Wall -Wextra -Wshadow -Wundef -Werror";

/// Every kind of layer, in integers and in floats.
Case mixed_network() {
  Int8Network network(3);
  auto x = network.convolution(network.image(6, 6, 3), 16, 3);
  x = network.sum(network.convolution(network.convolution(x, 16, 3, 1, 16), 16, 1), x);
  const Value real = cast(network.fully_connected(x, 12).steps, DType::F32);
  const Value product = matmul(real, constant(network.graph(), network.array(DType::F32, {12, 8})));
  return network.finish({exp(product) / sqrt(abs(product))});
}

std::string outcome(const test::TemporaryFolder& folder, const std::string& command) {
  return test::error_of([&] { run_in(folder.path(), command); });
}

TEST(Files, BuildWithNoWarningUnderEveryCompiler) {
  const Graph graph = mixed_network().graph;
  for (const std::string target : {"c", "cortex-m4", "cortex-m55"}) {
    const test::TemporaryFolder folder;
    compile_c(graph, target, least_ram(graph, target)).save(folder.path());
    const std::string core = fmt::format("-mcpu={} -mfloat-abi=hard -ffreestanding",
                                         target == "c" ? "cortex-m7" : target);
    for (const std::string& compiler :
         {fmt::format("gcc -std=c99 -DFERRULE_WITH_CRT {}", CRT_INCLUDES),
          fmt::format("g++ -x c++ -std=c++11 -DFERRULE_WITH_CRT {}", CRT_INCLUDES),
          fmt::format("clang-19 -x c++ -DFERRULE_WITH_CRT {}", CRT_INCLUDES),
          fmt::format("clang-19 -std=c99 -O2 --target=arm-none-eabi {}", core),
          fmt::format("arm-none-eabi-g++ -x c++ {}", core),
          std::string("arm-none-eabi-gcc -std=c99 -mcpu=cortex-m0")}) {
      EXPECT_EQ(outcome(folder, fmt::format("{} {} -c model.c", compiler, kWarnings)), "no error")
          << target << " under " << compiler;
    }
  }
}

TEST(Files, HaveNoStaticMemoryAndCallNoLibrary) {
  const test::TemporaryFolder folder;
  compile_c(mixed_network().graph, "cortex-m4").save(folder.path());
  run_in(folder.path(),
         "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -O3 -ffreestanding -c model.c && "
         "arm-none-eabi-nm model.o | grep -v ' [tr] '");
  EXPECT_THAT(test::contents(folder / "log"), testing::MatchesRegex("[0-9a-f]+ T model_run\n"));
}

TEST(Files, AreTheSameEveryTime) {
  const Graph graph = mixed_network().graph;
  const CompiledModel first = compile_c(graph, "cortex-m55");
  for (int again = 0; again < 5; ++again)
    EXPECT_EQ(compile_c(graph, "cortex-m55").sources, first.sources);
}

TEST(Files, OfTwoModelsLinkIntoOneProgramWhateverTheirTensorsAreCalled) {
  const std::string name = "*/ \"x\" \\\n#error ?\?/ /* é %s {}";
  const test::TemporaryFolder folder;
  for (const auto& [model, addend] : {std::pair{"first", 1}, {"Second_2", 10}}) {
    Graph graph;
    graph.set_sources({name});
    const Value x = graph.add_input(name, {DType::I8, {1, 3}});
    const Value table = constant(graph, Array::of<int32_t>({3}, {7, 8, 9}));
    graph.add_output("int", take(table, x, 0) + addend);
    const SourceDescription source{
        .inputs = {{.name = name, .scales = {0.1F}, .zero_points = {-3}}}};
    compile_firmware(graph, {.target = "c", .format = Format::C, .name = model}, source)
        .save(folder.path());
  }
  write_file(folder / "main.c", R"c(
#include <stdio.h>
#include "Second_2.h"
#include "first.h"
int main(void) {
  _Alignas(FIRST_ARENA_ALIGNMENT) char arena[FIRST_ARENA_BYTES + SECOND_2_ARENA_BYTES];
  const int shape[FIRST_INPUT0_RANK] = FIRST_INPUT0_SHAPE;
  const int8_t good[FIRST_INPUT0_ELEMENTS] = {2, 0, -2}, bad[] = {0, 3, 0};
  int32_t a[FIRST_OUTPUT0_ELEMENTS], b[SECOND_2_OUTPUT0_ELEMENTS];
  const int status = first_run(good, a, arena) + Second_2_run(good, b, arena);
  printf("%d: %d %d %d, %d; ", status, a[0], a[1], a[2], b[0]);
  printf("%d; %d x %d, %d %d; ", first_run(bad, a, arena), shape[0], shape[1],
         FIRST_INPUT0_SCALE == 0.1f, FIRST_INPUT0_ZERO_POINT);
  fputs(FIRST_INPUT0_NAME, stdout);
})c");
  run_in(folder.path(), fmt::format("cc -std=c11 {} *.c -o program && ./program", kWarnings));
  EXPECT_EQ(test::contents(folder / "log"), "0: 10 8 9, 19; 1; 1 x 3, 1 -3; " + name);
  EXPECT_THAT(test::contents(folder / "first.h"), HasSubstr("an index is out of range"));
}

TEST(Files, CopyOutputsThatNoLayerWrites) {
  CaseBuilder builder(0);
  const Value x = builder.input(DType::F32, {2, 3});
  builder.input(DType::I8, {4});
  const Value fixed =
      constant(builder.graph(), builder.array(DType::F32, {40}, {.has_specials = true}));
  const Value y = x + 1;
  const Case example = builder.finish({x, reshape(x, {6}), fixed, y, reshape(y, {3, 2}), y});
  EXPECT_EQ(find_fault_in_c(example, "c", Where::Host), std::nullopt);
}

TEST(Files, AreRightOrDoNotBuildUnderLooseFloats) {
  CaseBuilder builder(0);
  const test::TemporaryFolder folder;
  compile_c(builder.finish({apply(Op::Round, {builder.input(DType::F32, {1})})}).graph, "c")
      .save(folder.path());
  write_file(folder / "main.c", R"c(
#include "model.h"
int main(void) { float x = 2.75f, y = 0; return model_run(&x, &y, 0) != 0 || y != 3; })c");
  for (const char* flags :
       {"-ffast-math", "-funsafe-math-optimizations", "-Ofast -fno-finite-math-only"})
    EXPECT_THAT(outcome(folder, fmt::format("gcc {} -c model.c", flags)),
                HasSubstr("compile this file without"));
  EXPECT_EQ(outcome(folder, "clang-19 -O2 -ffast-math -fno-finite-math-only *.c && ./a.out"),
            "no error");
}

TEST(Files, PassAFewTensorsToEachLayerOfAWideConcatenation) {
  CaseBuilder builder(0);
  std::vector<Value> parts;
  for (int part = 0; part < 300; ++part) parts.push_back(builder.input(DType::I8, {2}));
  const Case example = builder.finish({concat(parts, 0)});
  const std::string source = compile_c(example.graph, "c").sources.at("model.c");
  EXPECT_THAT(source, testing::AllOf(HasSubstr("in15"), testing::Not(HasSubstr("in16"))));
  EXPECT_EQ(find_fault_in_c(example, "c", Where::Host), std::nullopt);
}

Graph graph_of(const Shape& shape, const std::function<Value(Value)>& body) {
  Graph graph;
  const Value x = graph.add_input("x", {DType::F32, shape});
  graph.set_sources({"culprit"});
  graph.add_output("y", body(x));
  return graph;
}

TEST(Refusals, NameTheNode) {
  EXPECT_REFUSED(compile_c(graph_of({Sym::size("batch"), 2}, [](Value x) { return -x; }), "c"),
                 "input 'x' has the shape [batch, 2], with a free dimension; fix it with --shape");
  const auto counted = [](Value x) {
    return iota(x.graph(), read_sizes(cast(x, DType::I64), "count", "it is negative"), 0);
  };
  EXPECT_REFUSED(compile_c(graph_of({1}, counted), "cortex-m4"),
                 "node 'culprit': firmware cannot run a node whose sizes depend on values");
  const auto noisy = [](Value x) { return x + random_uniform(x.graph(), DType::F32, {2}, 0); };
  EXPECT_REFUSED(compile_c(graph_of({2}, noisy), "cortex-m55"),
                 "node 'culprit': firmware cannot run an operator that keeps state");
  EXPECT_REFUSED(compile_c(graph_of({1}, [](Value x) { return broadcast_to(x, {1 << 29}); }), "c"),
                 "node 'culprit': a tensor of 2147483648 bytes is too large for firmware");
}

TEST(Refusals, NameTheOption) {
  EXPECT_REFUSED(check_firmware_options({.target = "aarch64"}), "not 'aarch64'");
  EXPECT_REFUSED(check_firmware_options({.executor = Executor::Vm}), "--executor vm");
  EXPECT_REFUSED(check_firmware_options({.state = {{"a", "b"}}}), "--state");
  EXPECT_REFUSED(check_firmware_options({.name = "stdint"}), "C's own header");
  for (const char* name : {"", "2x", "a-b", "../a", "_a", "é"})
    EXPECT_REFUSED(check_firmware_options({.name = name}), "C identifiers") << name;
}

}  // namespace
}  // namespace ferrule::harness
