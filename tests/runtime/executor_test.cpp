// The public interface, on folders whose graphs are written here and whose kernels are mocks.

#include <array>
#include <future>
#include <numeric>

#include "tests/runtime/folder.hpp"

namespace ferrule::test {
namespace {

/// (a + b) ** 2
Model squared_sum(const std::vector<int64_t>& shape, int threads = 1) {
  Folder folder;
  const TensorType type = f32(shape);
  folder.call("square",
              {folder.call("add", {folder.argument("a", type), folder.argument("b", type)}, type)},
              type);
  return folder.load(threads);
}

using Named = std::map<std::string, DLTensor>;

const Floats kMatrix{{2, 3}, {1, 2, 3, 4, 5, 6}};
const Floats kZeros{{2, 3}, {0, 0, 0, 0, 0, 0}};

TEST(Executor, GivesItsSignature) {
  const Model model = squared_sum({2, 3}, 3);
  ASSERT_EQ(model.inputs().size(), 2);
  const TensorInfo input = model.inputs()[1];
  EXPECT_EQ(input.name, "b");
  EXPECT_STREQ(ferrule_dtype_name(input.dtype), "float32");
  EXPECT_THAT(input.shape, ElementsAre(2, 3));
  EXPECT_THAT(input.dim_names, ElementsAre("", ""));
  EXPECT_EQ(model.outputs()[0].name, "output0");
  EXPECT_EQ(model.threads(), 3);
  EXPECT_THAT(model.describe(), HasSubstr(R"({"format": "tvm", "header": null, "metadata": null)"));
}

TEST(Executor, MatchesInputsByName) {
  Folder folder;
  folder.graph.heads = {{folder.argument("z", f32({2, 3}))}, {folder.argument("a", f32({2, 3}))}};
  const std::vector<Tensor> results = folder.load().run(Named{{"a", kZeros}, {"z", kMatrix}});
  EXPECT_EQ(floats(results[0]), kMatrix.values);
  EXPECT_EQ(floats(results[1]), kZeros.values);
  EXPECT_REFUSED(results[0].elements<int32_t>(), "holds float32, not int32");
}

TEST(Executor, RefusesWrongInputsInTheModelsNames) {
  const Model model = squared_sum({2, 3});
  const auto refused = [&](const Inputs& inputs) { return error_of([&] { model.run(inputs); }); };
  const auto changed = [&](const std::function<void(DLTensor&)>& change) {
    DLTensor tensor = kMatrix;
    change(tensor);
    return refused({kMatrix, tensor});
  };
  EXPECT_EQ(refused({kMatrix}), "the model takes 2 inputs ('a', 'b'), but got 1");
  EXPECT_EQ(refused(Named{{"c", kMatrix}}),
            "the model has no input 'c'; it takes 2 inputs ('a', 'b')");
  EXPECT_THAT(refused(Named{{"a", kMatrix}}), HasSubstr("input 'b' is missing"));
  EXPECT_EQ(refused({kMatrix, Floats{{3, 2}, kMatrix.values}}),
            "input 'b' has shape [3, 2], but the model takes [2, 3]");
  EXPECT_EQ(changed([](DLTensor& t) { t.dtype.bits = 64; }),
            "input 'b' has type float64, but the model takes float32; "
            "convert it, as with astype(\"float32\")");
  EXPECT_THAT(changed([](DLTensor& t) { t.device.device_type = kDLCUDA; }),
              HasSubstr("on a device"));
  EXPECT_THAT(changed([](DLTensor& t) { t.ndim = -1; }), HasSubstr("has -1 dimensions"));
  EXPECT_THAT(changed([](DLTensor& t) { t.data = nullptr; }), HasSubstr("has null data"));
  EXPECT_THAT(floats(model.run({kMatrix, kZeros})[0]), ElementsAre(1, 4, 9, 16, 25, 36));
}

TEST(Executor, CopiesStridedAndMisalignedInputs) {
  std::array<int64_t, 2> strides{1, 2};
  DLTensor transposed = kMatrix;
  transposed.strides = strides.data();
  alignas(float) std::array<char, 32> bytes{};
  DLTensor misaligned = kZeros;
  misaligned.data = bytes.data();
  misaligned.byte_offset = 1;
  EXPECT_THAT(floats(squared_sum({2, 3}).run({transposed, misaligned})[0]),
              ElementsAre(1, 9, 25, 4, 16, 36));
}

TEST(Executor, UsesTheCallersMemoryWhereItIsAlignedAsTvmAssumes) {
  Folder folder;
  const std::vector<int64_t> shape{2};
  folder.call("addresses", {folder.argument("x", f32(shape))}, {dlpack_type<uint64_t>(), shape});
  const Model model = folder.load();
  alignas(128) std::array<float, 3> input{};
  alignas(128) std::array<uint64_t, 3> output{};
  model.run_into({tensor_view(input.data(), shape)}, std::array{tensor_view(output.data(), shape)});
  EXPECT_EQ(output[0], reinterpret_cast<uintptr_t>(input.data()));
  EXPECT_EQ(output[1], reinterpret_cast<uintptr_t>(output.data()));
  model.run_into({tensor_view(&input[1], shape)}, std::array{tensor_view(&output[1], shape)});
  EXPECT_EQ(output[1] % 128, 0);
  EXPECT_EQ(output[2] % 128, 0);
}

TEST(Executor, RefusesOutputsThatItCannotWriteSafely) {
  const Model model = squared_sum({2, 3});
  std::vector<float> memory(12, 1);
  const auto at = [&](int start) { return tensor_view(&memory[start], kMatrix.shape); };
  EXPECT_REFUSED(model.run_into({at(0), at(0)}, std::array{at(5)}),
                 "output 'output0' overlaps input");
  EXPECT_REFUSED(model.run_into({kZeros, at(5)}, std::array{at(0)}), "overlaps input 'b'");
  EXPECT_REFUSED(model.run_into({kZeros, kZeros}, {}), "gives 1 output ('output0'), but got room");
  std::array<int64_t, 2> strides{1, 2};
  DLTensor transposed = at(0);
  transposed.strides = strides.data();
  EXPECT_REFUSED(model.run_into({kZeros, kZeros}, std::array{transposed}), "must be compact");
  model.run_into({at(0), at(0)}, std::array{at(6)});
  EXPECT_THAT(memory, ElementsAre(1, 1, 1, 1, 1, 1, 4, 4, 4, 4, 4, 4));
}

TEST(Executor, TakesBothSpellingsOfBool) {
  Folder folder;
  const TensorType type{formats::kTvmBool, {2}};
  folder.call("logical_not", {folder.argument("x", type)}, type);
  const Model model = folder.load();
  EXPECT_EQ(model.inputs()[0].dtype.code, FERRULE_DTYPE_BOOL);
  const std::array values{true, false};
  for (const DLDataType dtype : {formats::kTvmBool, formats::kDlpackBool}) {
    DLTensor input = tensor_view(values.data(), type.shape);
    input.dtype = dtype;
    EXPECT_THAT(model.run({input})[0].elements<bool>(), ElementsAre(false, true));
  }
}

TEST(Executor, RunsEmptyTensorsWithNullData) {
  const Floats empty{{0, 3}, {}};
  EXPECT_THAT(squared_sum({0, 3}, 2).run({empty, empty})[0].shape(), ElementsAre(0, 3));
}

TEST(Executor, CopiesAndFlattens) {
  Folder folder;
  const size_t copy = folder.call("__copy", {folder.argument("x", f32({2, 3}))}, f32({2, 3}));
  folder.graph.heads = {{copy}, {folder.call("rank", {copy}, f32({}), "1")}};
  const std::vector<Tensor> results = folder.load().run({kMatrix});
  EXPECT_EQ(floats(results[0]), kMatrix.values);
  EXPECT_THAT(floats(results[1]), ElementsAre(1));
}

TEST(Executor, TakesParametersOfTheRightTypeOnly) {
  Folder folder;
  folder.call("add", {folder.argument("x", f32({2, 3})), folder.argument("p0", f32({2, 3}))},
              f32({2, 3}));
  folder.params = {{"p0", f32({2, 3}), std::as_bytes(std::span(kMatrix.values))}};
  EXPECT_THAT(floats(folder.load().run({kMatrix})[0]), ElementsAre(2, 4, 6, 8, 10, 12));
  folder.params[0].type = f32({6});
  EXPECT_REFUSED(folder.load(),
                 "parameter 'p0' is float32 [6], but the graph expects float32 [2, 3]");
}

TEST(Executor, CallsOnlyTheLibrarysOwnFunctions) {
  for (const char* name : {"absent", "abort", "__TVMAPISetLastError"}) {
    Folder folder;
    folder.call(name, {}, f32({}));
    EXPECT_REFUSED(folder.load(), text("calls '", name, "', which is not in the library"));
  }
}

TEST(Executor, RefusesACutLibraryThatHasNoHeader) {
  Folder folder;
  folder.call("count_tasks", {}, f32({}));
  folder.load();
  write_file(folder.path / "kernels.so", MappedFile(MOCK_LIBRARY).bytes().first(5000));
  EXPECT_REFUSED(Model::load(folder.path.path()), "kernels.so: the file is cut short");
  EXPECT_REFUSED(Model::load(folder.path / "graph.json"), "it is not a compiled model");
  EXPECT_REFUSED(Model::load(MOCK_LIBRARY), "holds only kernels; load the folder");
}

TEST(Executor, ChoosesTheNumberOfTasks) {
  Folder folder;
  folder.call("count_tasks", {}, f32({}));
  EXPECT_THAT(floats(folder.load(1).run({})[0]), ElementsAre(1));
  EXPECT_THAT(floats(folder.load(3).run({})[0]), ElementsAre(48));
  folder.library = MOCK_BARRIER_LIBRARY;
  EXPECT_THAT(floats(folder.load(3).run({})[0]), ElementsAre(1));
}

TEST(Executor, NamesAFunctionThatTheRuntimeLacks) {
  Folder folder;
  folder.call("call_runtime", {}, f32({}));
  EXPECT_REFUSED(folder.load().run({}), "it calls 'contrib.missing'");
}

/// Runs squared_sum({kCount}) on numbers that depend on `seed`.
constexpr int64_t kCount = 2000;
bool gives_right_squares(const Model& model, int seed) {
  Floats a{{kCount}, std::vector<float>(kCount)};
  const Floats b{{kCount}, std::vector<float>(kCount, seed)};
  std::iota(a.values.begin(), a.values.end(), 0);
  return std::ranges::equal(floats(model.run({a, b})[0]), a.values, {}, {},
                            [&](float value) { return (value + seed) * (value + seed); });
}

TEST(Executor, ReportsAFailedTaskAndRunsAgain) {
  const Model model = squared_sum({kCount}, 4);
  for (int position = 0; position < kCount; position += 97) {
    Floats a{{kCount}, std::vector<float>(kCount)};
    a.values[position] = -1;
    EXPECT_REFUSED(model.run({a, a}), "kernel 'square_node' failed: a negative number");
    EXPECT_TRUE(gives_right_squares(model, position));
  }
}

TEST(Executor, ServesManyThreadsAndForksAtOnce) {
  const Model model = squared_sum({kCount}, 3);
  std::vector<std::future<bool>> callers;
  for (int caller = 0; caller < 8; ++caller) {
    callers.push_back(std::async(std::launch::async, [&, caller] {
      bool right = true;
      for (int run = 0; run < 100; ++run) right &= gives_right_squares(model, caller * 100 + run);
      return right;
    }));
  }
  for (int child = 0; child < 4; ++child) {
    EXPECT_TRUE(holds_after_fork([&] { return gives_right_squares(model, child); }));
  }
  for (std::future<bool>& caller : callers) EXPECT_TRUE(caller.get());
}

TEST(Executor, ProfilesEachCallInOrder) {
  const Model model = squared_sum({2, 3});
  const std::vector<ProfileEvent> events = model.profile({kMatrix, kZeros});
  ASSERT_EQ(events.size(), 2);
  EXPECT_STREQ(events[1].name, "square_node");
  EXPECT_STREQ(events[1].kernel, "square");
  EXPECT_EQ(events[1].node, 3);
  EXPECT_GE(events[0].duration_ns, 0);
  EXPECT_GE(events[1].start_ns, events[0].start_ns + events[0].duration_ns);
}

TEST(CApi, ChecksItsArgumentsAndOptions) {
  Folder folder;
  folder.argument("x", f32({2, 3}));
  EXPECT_REFUSED(folder.load(-1), "the number of threads is -1");
  const std::string path = folder.path.path();
  FerruleModel* model = nullptr;
  EXPECT_EQ(ferrule_model_load(nullptr, nullptr, &model), FERRULE_ERROR);
  EXPECT_STREQ(ferrule_last_error(), "the argument 'path' is null");

  struct {
    FerruleLoadOptions known{};
    int64_t later = 1;
  } options;
  EXPECT_EQ(ferrule_model_load(path.c_str(), &options.known, &model), FERRULE_ERROR);
  options.known.struct_size = sizeof(options);
  EXPECT_EQ(ferrule_model_load(path.c_str(), &options.known, &model), FERRULE_ERROR);
  EXPECT_EQ(model, nullptr);
  options.later = 0;
  ASSERT_EQ(ferrule_model_load(path.c_str(), &options.known, &model), FERRULE_OK);
  EXPECT_GE(ferrule_model_threads(model), 1);
  EXPECT_EQ(ferrule_model_input(model, 1), nullptr);

  const std::array<DLTensor, 2> inputs{kMatrix, kMatrix};
  const std::array names{"x", "x"};
  DLManagedTensor* result = nullptr;
  EXPECT_EQ(ferrule_model_run(model, names.data(), inputs.data(), 2, &result, 1), FERRULE_ERROR);
  EXPECT_STREQ(ferrule_last_error(), "input 'x' is given twice");
  ASSERT_EQ(ferrule_model_run(model, names.data(), inputs.data(), 1, &result, 1), FERRULE_OK);
  ferrule_model_free(model);
  EXPECT_EQ(floats(Tensor(result)), kMatrix.values);
}

}  // namespace
}  // namespace ferrule::test
