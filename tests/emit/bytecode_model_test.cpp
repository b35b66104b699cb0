// Packaged bytecode, as a Model.
#include <array>
#include <fstream>
#include <future>
#include <set>

#include "runtime/formats/late_bound.hpp"
#include "runtime/formats/model_files.hpp"
#include "tests/emit/builder.hpp"
#include "tests/emit/mock_models.hpp"

namespace ferrule::test {
namespace {

using Container = formats::Port::Container;
using formats::Register;
using testing::AllOf;
using testing::IsEmpty;
using testing::SizeIs;

/// y = (a + b) ** 2, which fails where the sum is negative.
BytecodeBuilder squared_sum() {
  BytecodeBuilder b({port("a", {"batch", "2"}), port("b", {"batch", "2"})});
  b.output(port("y", {"batch", "2"}), b.call("square", {b.call("add", {0, 1})}));
  return b;
}

/// y = x + 1, over a weight of 100 elements.
BytecodeBuilder plus_one() {
  BytecodeBuilder b({port("x", {"100"})});
  b.output(port("y", {"100"}), b.call("add", {0, b.constant(std::vector<float>(100, 1))}));
  return b;
}

Floats rows(int64_t count, float value) {
  return {{count, 2}, std::vector<float>(2 * count, value)};
}

std::set<std::string> files_in(const std::filesystem::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    names.insert(entry.path().filename());
  return names;
}

TEST(BytecodeModel, RunsAtAnySizeFromAFileAFolderAndMemory) {
  const TemporaryFolder folder;
  const CompiledModel artifact = squared_sum().build();
  artifact.save(folder / "model.so");
  squared_sum().build(Format::Tvm).save(folder / "model");
  for (const Model& model : {Model::load(folder / "model.so"), Model::load(folder / "model"),
                             Model::load_bytes(artifact.library)}) {
    EXPECT_THAT(model.inputs()[1].shape, ElementsAre(FERRULE_FREE, 2));
    EXPECT_THAT(model.outputs()[0].dim_names, ElementsAre("batch", ""));
    for (const int64_t batch : {3, 0, 100, 1}) {
      const std::vector<Tensor> results = model.run({rows(batch, 1), rows(batch, 2)});
      EXPECT_THAT(results[0].shape(), ElementsAre(batch, 2));
      EXPECT_EQ(floats(results[0]), rows(batch, 9).values);
    }
  }
  EXPECT_REFUSED(Model::load(folder / "model/kernels.so"),
                 "load the folder that has it with code.ro");
}

TEST(BytecodeModel, IsSummarisedAndAlwaysGivesTheSameBytes) {
  const CompiledModel model = plus_one().build();
  EXPECT_EQ(model.summary.executor, Executor::Vm);
  EXPECT_EQ(model.summary.kernels, 1);
  EXPECT_EQ(model.summary.weight_bytes, 400);
  EXPECT_EQ(model.summary.instructions, 8);
  EXPECT_TRUE(model.library == plus_one().build().library);
  EXPECT_TRUE(plus_one().build(Format::Tvm).code == plus_one().build(Format::Tvm).code);
}

TEST(BytecodeModel, MapsLargeConstantsFromTheFileAligned) {
  BytecodeBuilder b({});
  b.output(address_port(2),
           b.addresses({b.constant(std::vector<float>(65)), b.constant(std::vector<float>(64))}));
  const TemporaryFolder folder;
  b.build().save(folder / "model.so");
  const Model model = Model::load(folder / "model.so");
  const std::vector<Tensor> results = model.run({});
  const std::span<uint64_t> addresses = results[0].elements<uint64_t>();
  EXPECT_EQ(addresses[0] % 4096, 0);
  EXPECT_EQ(addresses[1], addresses[0] + 320);

  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (std::getline(maps, line) &&
         std::stoull(line.substr(line.find('-') + 1), nullptr, 16) <= addresses[0]) {
  }
  EXPECT_THAT(line, AllOf(HasSubstr(" r--p "), HasSubstr("model.so")));
}

TEST(BytecodeModel, SavingLeavesNothingOfTheOtherExecutor) {
  ProgramBuilder b;
  b.output("y", b.input("x", {1}));
  const CompiledModel graph = package(b.program, {}, host(), Format::Tvm, "m");
  const CompiledModel bytecode = plus_one().build(Format::Tvm);
  const TemporaryFolder folder;
  for (const bool with_notes : {false, true}) {
    if (with_notes) write_file(folder / "notes", "mine");
    bytecode.save(folder.path());
    graph.save(folder.path());
    EXPECT_FALSE(files_in(folder.path()).contains("code.ro"));
    bytecode.save(folder.path());
    std::set<std::string> expected{"code.ro", "kernels.so"};
    if (with_notes) expected.insert("notes");
    EXPECT_EQ(files_in(folder.path()), expected);
  }

  const TemporaryFolder users;
  write_file(users / "params.bin", "mine");
  bytecode.save(users.path());
  EXPECT_EQ(contents(users / "params.bin"), "mine");
}

TEST(BytecodeModel, TakesLateBoundConstantsFromItsFolder) {
  const TemporaryFolder folder;
  const CompiledModel compiled = plus_one().build(Format::Tvm);
  compiled.save(folder.path());
  formats::Executable executable = formats::read_executable(compiled.code);
  move_late_bound(executable, folder / "consts.bin", 1);
  write_file(folder / "code.ro", write_executable(executable));
  EXPECT_EQ(
      floats(Model::load(folder.path()).run({Floats{{100}, std::vector<float>(100, 2)}})[0])[99],
      3);
  std::filesystem::remove(folder / "consts.bin");
  EXPECT_REFUSED(Model::load(folder.path()), "consts.bin");
}

TEST(BytecodeModel, RefusesAFolderWhoseFilesDoNotBelongTogether) {
  const TemporaryFolder folder;
  plus_one().build(Format::Tvm).save(folder.path());
  write_file(folder / "code.ro", squared_sum().build(Format::Tvm).code);
  EXPECT_REFUSED(Model::load(folder.path()), "the files may be of different models");

  BytecodeBuilder other({port("x", {"100"})});
  const Register pair = other.constant({1, 2});
  other.output(port("y", {"2"}), other.call("add", {pair, pair}));
  write_file(folder / "code.ro", other.build(Format::Tvm).code);
  EXPECT_REFUSED(Model::load(folder.path()).run({Floats{{100}, std::vector<float>(100)}}),
                 "result 'y' has shape [2], but the model gives [100]");

  std::filesystem::remove(folder / "code.ro");
  EXPECT_REFUSED(Model::load(folder.path()), "code.ro");
}

TEST(BytecodeModel, ChecksShapesInItsOwnNames) {
  const Model model = squared_sum().load();
  const Floats turned{{2, 3}, std::vector<float>(6)};
  EXPECT_REFUSED(model.run({rows(2, 0), turned}),
                 "input 'b' has shape [2, 3], but the model takes [batch, 2]");
  EXPECT_REFUSED(model.run({Floats{{2}, {0, 0}}, rows(1, 0)}), "input 'a' has shape [2], but");
  EXPECT_REFUSED(model.run({rows(2, 0), rows(4, 0)}),
                 "the dimension 'batch' is 2 in input 'a', of shape [2, 2], but 4 in input 'b', of "
                 "shape [4, 2]");
  const Floats negative{{-1, 2}, {0}};
  EXPECT_REFUSED(model.run({negative, negative}), "input 'a' has shape [-1, 2], but");
  const Floats absurd{{INT64_MAX, 2}, {0}};
  EXPECT_REFUSED(model.run({absurd, absurd}), "over the limit of 68719476736 elements");
  EXPECT_REFUSED(model.run({rows(1, -1), rows(1, 0)}), "a negative number");
  EXPECT_THAT(floats(model.run({rows(1, 1), rows(1, 1)})[0]), ElementsAre(4, 4));

  BytecodeBuilder b({port("square", {"n", "n"}), port("loose", {"", ""})});
  b.output(port("y", {"", ""}), 1);
  const Model other = b.load();
  EXPECT_REFUSED(other.run({turned, turned}),
                 "input 'square' has shape [2, 3], but the model takes [n, n]");
  EXPECT_THAT(other.run({rows(2, 0), turned})[0].shape(), ElementsAre(2, 3));
}

TEST(BytecodeModel, TakesAnyStridesAndAnyRank) {
  const formats::Port unranked{.name = "x", .has_rank = false};
  BytecodeBuilder b({unranked});
  b.output(unranked, b.call("add", {0, 0}));
  const Model model = b.load();
  EXPECT_FALSE(model.outputs()[0].has_rank);
  EXPECT_THAT(floats(model.run({Floats{{}, {4}}})[0]), ElementsAre(8));
  const Floats matrix{{2, 2}, {1, 2, 3, 4}};
  std::array<int64_t, 2> strides{1, 2};
  DLTensor transposed = matrix;
  transposed.strides = strides.data();
  EXPECT_THAT(floats(model.run({transposed})[0]), ElementsAre(2, 6, 4, 8));
}

TEST(BytecodeModel, CopiesOnlyResultsThatAreShared) {
  BytecodeBuilder b({port("x", {"n"})});
  const Register twice = b.call("add", {0, 0});
  const Register once = b.call("add", {twice, 0});
  const Register weight = b.constant(std::vector<float>(256, 7));
  for (const Register value : {Register{0}, weight, twice, twice, once})
    b.output(port("y", {""}), value);
  b.output(address_port(3), b.addresses({0, twice, once}));
  std::optional<Model> model = b.load();

  const Floats x{{256}, std::vector<float>(256, 1)};
  for (const Tensor& result : model->run({x})) std::ranges::fill(result.bytes(), std::byte{});
  const std::vector<Tensor> results = model->run({x});
  model.reset();
  std::set<uint64_t> distinct{reinterpret_cast<uintptr_t>(x.values.data())};
  for (size_t i = 0; const float expected : {1, 7, 2, 2, 3}) {
    EXPECT_EQ(floats(results[i]), std::vector<float>(256, expected));
    EXPECT_TRUE(distinct.insert(address_of(results[i++])).second);
  }
  const std::span<uint64_t> addresses = results[5].elements<uint64_t>();
  EXPECT_EQ(addresses[0], reinterpret_cast<uintptr_t>(x.values.data()));
  EXPECT_TRUE(distinct.contains(addresses[1]));
  EXPECT_EQ(addresses[2], address_of(results[4]));
}

TEST(BytecodeModel, RunsIntoTheCallersTensors) {
  const Model model = squared_sum().load();
  const Floats a = rows(2, 1);
  Floats y = rows(2, 0);
  model.run_into({a, a}, std::array<DLTensor, 1>{y});
  EXPECT_EQ(y.values, rows(2, 4).values);
  EXPECT_REFUSED(model.run_into({rows(3, 1), rows(3, 1)}, std::array<DLTensor, 1>{y}),
                 "output 'y' has shape [2, 2], but for these inputs the model gives [3, 2]");
  EXPECT_REFUSED(model.run_into({a, y}, std::array<DLTensor, 1>{y}), "overlaps input 'b'");
}

TEST(BytecodeModel, ServesManyThreadsAndAChild) {
  const Model model = squared_sum().load({.threads = 2});
  const auto is_right = [&](int seed) {
    for (int i = 0; i < 100; ++i) {
      const int batch = (seed * 31 + i) % 100;
      const std::vector<Tensor> results = model.run({rows(batch, seed), rows(batch, 1)});
      if (floats(results[0]) != rows(batch, (seed + 1) * (seed + 1)).values) return false;
    }
    return true;
  };
  std::vector<std::future<bool>> others;
  for (int seed = 0; seed < 4; ++seed)
    others.push_back(std::async(std::launch::async, is_right, seed));
  for (std::future<bool>& other : others) EXPECT_TRUE(other.get());
  EXPECT_TRUE(holds_after_fork([&] { return is_right(9); }));
}

TEST(BytecodeModel, ProfilesWithTheSizesOfTheRun) {
  BytecodeBuilder b = squared_sum();
  b.metadata.kernels[0].flop_terms = {{3, {{0, 0}, {2, 1}}}, {-1, {}}};
  b.metadata.kernels[1].cost.flops = 7;
  const Model model = b.load();
  const std::vector<ProfileEvent> events = model.profile({rows(5, 1), rows(5, 1)});
  ASSERT_THAT(events, SizeIs(2));
  EXPECT_STREQ(events[0].kernel, "add");
  EXPECT_EQ(events[0].flops, 29);
  EXPECT_EQ(events[0].bytes, 120);
  EXPECT_EQ(events[1].flops, 7);
  EXPECT_EQ(events[1].node, b.metadata.calls[1].node);
}

TEST(BytecodeModel, StopsAtItsLimits) {
  const auto endless = [] {
    BytecodeBuilder b({});
    const auto again = b.new_label();
    b.place(again);
    b.output(port("y", {"1"}), b.constant({1}));
    b.jump(again);
    return b;
  };
  EXPECT_REFUSED(endless().load({.max_steps = 1234}).run({}), "1234");
  int questions = 0;
  const auto third_time = [](void* count) { return ++*static_cast<int*>(count) == 3 ? 1 : 0; };
  EXPECT_REFUSED(endless().load({.should_stop = third_time, .user = &questions}).run({}),
                 "interrupted");
  EXPECT_EQ(questions, 3);

  BytecodeBuilder recursive({port("x", {"1"})});
  recursive.output(port("y", {"1"}), recursive.call("add", {recursive.invoke(0, {0}), 0}));
  EXPECT_REFUSED(recursive.load({.max_call_depth = 77}).run({Floats{{1}, {1}}}), "77");

  const Model model = squared_sum().load({.max_memory_bytes = 1000});
  EXPECT_REFUSED(model.run({rows(1, 1), rows(1, 1)}), "1000");
  const Floats one{{1'000'000'000, 2}, {1}};
  std::array<int64_t, 2> strides{};
  DLTensor broadcast = one;
  broadcast.strides = strides.data();
  EXPECT_REFUSED(model.run({broadcast, broadcast}),
                 "input 'a' is not compact, and a copy of its 8000000000 bytes");
}

/// Appends x + x to a sequence, and hands two optionals back.
Model containers() {
  BytecodeBuilder b({port("x", {"n"}), port("xs", {""}, Container::Sequence),
                     port("maybe", {"n"}, Container::Optional),
                     port("maybe_xs", {""}, Container::OptionalSequence)});
  b.output(b.metadata.inputs[1], b.cons(b.call("add", {0, 0}), 1));
  b.output(b.metadata.inputs[2], 2);
  b.output(b.metadata.inputs[3], 3);
  return b.load();
}

std::vector<std::vector<float>> all_floats(Tensor list) {
  std::vector<std::vector<float>> values;
  for (const Tensor& item : std::move(list).items()) values.push_back(floats(item));
  return values;
}

TEST(Containers, GoInAndComeOutInOrder) {
  using Lists = std::vector<std::vector<float>>;
  const Model model = containers();
  EXPECT_EQ(model.inputs()[1].container, FERRULE_SEQUENCE);
  const Floats one{{1}, {1}};
  const Floats pair{{2}, {3, 4}};
  const TensorList sequence({one, pair});
  std::vector<Tensor> results = model.run(
      {one, sequence.view(), TensorList({one}).view(), TensorList({sequence.view()}).view()});
  // A result is an argument too.
  std::vector<Tensor> again =
      model.run(std::map<std::string, DLTensor>{{"x", pair}, {"xs", results[0].dlpack()}});
  EXPECT_EQ(all_floats(std::move(results[0])), (Lists{{1}, {3, 4}, {2}}));
  EXPECT_EQ(all_floats(std::move(results[1])), (Lists{{1}}));
  EXPECT_EQ(all_floats(std::move(std::move(results[2]).items().at(0))), (Lists{{1}, {3, 4}}));
  EXPECT_EQ(all_floats(std::move(again[0])), (Lists{{1}, {3, 4}, {2}, {6, 8}}));
  EXPECT_THAT(std::move(again[1]).items(), IsEmpty());
  EXPECT_THAT(std::move(again[2]).items(), IsEmpty());
}

TEST(Containers, MayBeLong) {
  const Floats one{{1}, {1}};
  const TensorList many(std::vector<DLTensor>(100'000, one));
  EXPECT_EQ(
      containers().run({one, many.view(), TensorList().view(), TensorList().view()})[0].size(),
      100'001);
}

TEST(Containers, AreChecked) {
  const Model model = containers();
  const Floats one{{1}, {1}};
  const TensorList empty;
  const DLTensor none = empty.view();
  EXPECT_REFUSED(model.run({one, one, none, none}),
                 "input 'xs' is a tensor, but the model takes a sequence");
  EXPECT_REFUSED(model.run({none, none, none, none}),
                 "input 'x' is a list, but the model takes a tensor");
  EXPECT_REFUSED(model.run({one, TensorList({one, rows(1, 0)}).view(), none, none}),
                 "item 1 of input 'xs' has shape [1, 2], but the model takes [?]");
  EXPECT_REFUSED(model.run({one, none, TensorList({one, one}).view(), none}),
                 "input 'maybe' has 2 items");
  EXPECT_REFUSED(model.run({one, none, TensorList({Floats{{2}, {0, 0}}}).view(), none}),
                 "but 2 in input 'maybe'");
  EXPECT_REFUSED(model.run(std::map<std::string, DLTensor>{{"x", one}}), "input 'xs' is missing");
  EXPECT_REFUSED(model.run_into({one, none, none, none}, std::array{none, none, none}),
                 "output 'xs' is a sequence");

  const TensorList holed({one});
  *static_cast<DLTensor**>(holed.view().data) = nullptr;
  EXPECT_REFUSED(model.run({one, holed.view(), none, none}), "item 0 of input 'xs' is null");
}

}  // namespace
}  // namespace ferrule::test
