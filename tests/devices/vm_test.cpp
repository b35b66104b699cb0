// Bytecode on a GPU.
#include "ferrule/vm.hpp"

#include <thread>

#include "tests/devices/models.hpp"

namespace ferrule::test {
namespace {

using testing::Each;

constexpr DLDataType kFloat = dlpack_type<float>();

using GpuBytecode = GpuTest;
ON_EACH_GPU(GpuBytecode);

/// x -> -(3 x) + x, by way of the host.
Register there_and_back(Assembler& code) {
  const Register tripled = call(code, "gpu_add_twice", {0, 0});
  const Register negated =
      call(code, "host_negate", {code.device_copy(tripled, kOnGpu, kOnHost)}, kOnHost);
  return call(code, "gpu_add", {code.device_copy(negated, kOnHost, kOnGpu), 0});
}

Register view_at(Assembler& code, Register storage, int64_t offset) {
  return code.alloc_tensor(storage, code.load_integer(offset), {kFloat, {kLength}});
}

TEST_P(GpuBytecode, RunsAtAnySizeFromEitherDevice) {
  const Model model = BytecodeModel(type, {"x"}, there_and_back).load();
  for (const size_t length : {3, 0, 1000, 1}) {
    const Floats x = vector_of(Values(length, 2));
    EXPECT_EQ(floats(model.run({x})[0]), Values(length, -4));
    const Tensor result = std::move(model.run({upload(x).dlpack()})[0]);
    EXPECT_EQ(result.device().device_type, type);
    EXPECT_EQ(read(result), Values(length, -4));
  }
}

TEST_P(GpuBytecode, AResultSharesNothingWithAnInputOrAConstant) {
  const Tensor x = upload(filled(1));
  const Model same = BytecodeModel(type, {"x"}, [](Assembler&) { return 0; }).load();
  copy_into(filled(7), same.run({x.dlpack()})[0].dlpack());
  EXPECT_THAT(read(x), Each(1));

  const Model constant = BytecodeModel(type, {"x"}, [](Assembler& code) {
                           return code.load_constant(0, kOnGpu);
                         }).load();
  copy_into(filled(7), constant.run({x.dlpack()})[0].dlpack());
  EXPECT_THAT(floats(constant.run({filled(0)})[0]), Each(100));
}

TEST_P(GpuBytecode, AResultOnTheHostFollowsItsInputs) {
  const Model model = BytecodeModel(type, {"x"}, [](Assembler& code) {
                        return code.device_copy(0, kOnGpu, kOnHost);
                      }).load();
  EXPECT_EQ(model.run({upload(filled(1)).dlpack()})[0].device().device_type, type);
  const Tensor target = upload(filled(0));
  model.run_into({filled(3)}, std::vector{target.dlpack()});
  EXPECT_THAT(read(target), Each(3));
}

TEST_P(GpuBytecode, ViewsAndReshapesKeepTheirOffsets) {
  const Model model =
      BytecodeModel(type, {"x"}, [](Assembler& code) {
        const Register storage = code.alloc_storage(code.load_integer(128), kFloat, kOnGpu);
        const Register first = view_at(code, storage, 0);
        const Register second = view_at(code, storage, 32);
        code.invoke_packed(kernel_index("gpu_add"), {0, 0}, {first});
        code.invoke_packed(kernel_index("gpu_add"), {first, code.load_constant(0, kOnGpu)},
                           {second});
        const Register sum = call(code, "gpu_add", {first, code.reshape(second, code.shape_of(0))});
        code.invoke_packed(kernel_index("gpu_add"), {sum, sum}, {second});
        return second;
      }).load();
  EXPECT_THAT(floats(model.run({filled(1)})[0]), Each(208));

  const Tensor numbers = upload(vector_of({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  int64_t length = kLength;
  for (int64_t stride : {1, 2}) {
    DLTensor view = numbers.dlpack();
    view.shape = &length;
    view.strides = &stride;
    view.byte_offset = sizeof(float);
    const Tensor result = std::move(model.run({view})[0]);
    EXPECT_EQ(result.dlpack().byte_offset, 0);
    EXPECT_EQ(read(result)[1], 208 + 8 * stride);
  }
}

TEST_P(GpuBytecode, TheHostNeverReadsTheGpusMemory) {
  const auto error_for = [&](const std::function<Register(Assembler&, Register)>& use) {
    const auto body = [&](Assembler& code) {
      return use(code, code.device_copy(code.load_integer(4), kOnHost, kOnGpu));
    };
    return error_of([&] { BytecodeModel(type, {"x"}, body).load().run({filled(1)}); });
  };
  const auto as_size = [](Assembler& code, Register it) { return code.alloc_storage(it, kFloat); };
  const auto as_shape = [](Assembler& code, Register it) { return code.reshape(0, it); };
  const auto as_condition = [](Assembler& code, Register it) {
    const Assembler::Label next = code.new_label();
    code.branch(it, it, next, next);
    code.place(next);
    return 0;
  };
  EXPECT_THAT(error_for(as_size), HasSubstr("is read, but is on the GPU"));
  EXPECT_THAT(error_for(as_shape), HasSubstr("is read, but is on the GPU"));
  EXPECT_THAT(error_for(as_condition), HasSubstr("is read, but is on the GPU"));
  EXPECT_THAT(error_for([](Assembler& code, Register it) {
                return code.device_copy(it, kOnHost, kOnHost);
              }),
              HasSubstr("a tensor that is not there"));
  EXPECT_THAT(
      error_for([](Assembler& code, Register) { return call(code, "host_negate", {0}, kOnHost); }),
      HasSubstr("where its kernel does not run"));
  EXPECT_THAT(
      error_for([](Assembler& code, Register) { return call(code, "gpu_add", {0, 0}, kOnHost); }),
      HasSubstr("argument 2 is on the CPU"));

  BytecodeModel misplaced(type, {"x"}, there_and_back);
  misplaced.executable.host_device = kOnGpu;
  EXPECT_REFUSED(misplaced.load(), "has a GPU for its host");
  misplaced.executable.host_device = kOnHost;
  misplaced.executable.devices[kOnGpu].type = kDLCPU;
  EXPECT_REFUSED(misplaced.load(), "lacks the GPU that it runs on");
}

TEST_P(GpuBytecode, StorageCountsAgainstTheLimitUntilItIsFreed) {
  const Model model = BytecodeModel(type, {"x"}, [](Assembler& code) {
                        Register x = call(code, "gpu_add", {0, 0});
                        for (int turn = 0; turn < 9; ++turn)
                          code.kill(std::exchange(x, call(code, "gpu_add", {x, x})));
                        return x;
                      }).load({.max_memory_bytes = 100'000});
  EXPECT_REFUSED(model.run({vector_of(Values(15'000, 1))}), "max_memory_bytes");
  EXPECT_THAT(floats(model.run({vector_of(Values(10'000, 1))})[0]), Each(1024));
}

TEST_P(GpuBytecode, AComplaintNamesItsNodeBeforeTheHostUsesTheResult) {
  size_t position = 0;
  BytecodeModel source(type, {"table", "indices"}, [&](Assembler& code) {
    const Register taken = call(code, "gpu_take", {0, 1});
    position = code.position() - 1;
    code.device_copy(taken, kOnGpu, kOnHost);
    code.fatal();
    return taken;
  });
  source.metadata.calls = {{position, static_cast<size_t>(kernel_index("gpu_take")), {"lookup"}}};
  const Model model = source.load();
  EXPECT_REFUSED(model.run({filled(1), filled(9)}), "node 'lookup': an index is out of range");
  EXPECT_REFUSED(model.run({filled(1), filled(0)}), "fatal instruction");
}

TEST_P(GpuBytecode, AnEndlessLoopIsStopped) {
  const Model model = BytecodeModel(type, {"x"}, [](Assembler& code) {
                        const Assembler::Label again = code.new_label();
                        code.place(again);
                        code.move(call(code, "gpu_add", {0, 0}), 0);
                        code.jump(again);
                        return 0;
                      }).load({.max_steps = 50});
  EXPECT_REFUSED(model.run({filled(0)}), "max_steps");
}

TEST_P(GpuBytecode, ListsHoldTensorsOfEitherDevice) {
  BytecodeModel source(type, {"items"}, [](Assembler& code) {
    const Register last = code.get_field(0, 0);
    const Register first = code.get_field(code.get_field(0, 1), 0);
    return code.alloc_adt(0, {call(code, "gpu_add", {first, last}), 0});
  });
  source.metadata.inputs[0].container = formats::Port::Container::Sequence;
  source.metadata.outputs[0].container = formats::Port::Container::Sequence;
  const Floats first = filled(1);
  const Tensor second = upload(filled(2));
  Values firsts;
  for (const Tensor& item :
       std::move(source.load().run({TensorList({first, second.dlpack()}).view()})[0]).items()) {
    EXPECT_EQ(item.device().device_type, type);
    firsts.push_back(read(item)[0]);
  }
  EXPECT_THAT(firsts, ElementsAre(1, 2, 3));
}

TEST_P(GpuBytecode, StateStaysOnTheGpu) {
  BytecodeModel source(type, {"total", "x"}, [](Assembler& code) {
    return code.alloc_adt(0, {call(code, "gpu_add", {0, 1}), code.shape_of(1)});
  });
  source.metadata.inputs[0].type.shape = {kLength};
  source.metadata.outputs.push_back({"shape", {dlpack_type<int64_t>(), {1}}});
  source.metadata.state = {{"total", "y"}};
  Instance instance = source.load().instance();
  instance.run({filled(1)});
  cuda.uploads = 0;
  EXPECT_EQ(instance.run({filled(2)})[0].elements<int64_t>()[0], kLength);
  EXPECT_EQ(cuda.uploads, type == kDLCUDA ? 1 : 0);
  EXPECT_EQ(cuda.downloads, 0);
  EXPECT_THAT(floats(instance.get_state()[0]), Each(3));
}

TEST_P(GpuBytecode, AMachineTakesAndGivesValuesOfEitherDevice) {
  BytecodeModel source(type, {"x"}, there_and_back);
  const vm::VirtualMachine machine(*vm::Executable::within(vm::Library::open(source.save())));
  const vm::Value once = machine.run({vm::Value(filled(1))});
  EXPECT_EQ(once.view().device.device_type, type);
  EXPECT_THAT(read(machine.run({once}).tensor()), Each(4));
  EXPECT_THAT(read(machine.run({vm::Value(upload(filled(3)))}).tensor()), Each(-6));
  EXPECT_REFUSED(machine.run({vm::Value(copy_to(filled(1), {kDLCUDA, 1}))}),
                 "an argument is on cuda:1, but the machine runs on");
}

TEST_P(GpuBytecode, ManyThreadsRunOneModel) {
  const Model model = BytecodeModel(type, {"x"}, there_and_back).load();
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      const UseStream stream(gpu(), thread % 2 == 0 ? gpu().default_stream() : nullptr);
      for (int turn = 0; turn < 20; ++turn) {
        const auto x = static_cast<float>(100 * thread + turn);
        EXPECT_THAT(read(model.run({upload(filled(x)).dlpack()})[0]), Each(-2 * x));
      }
    });
  }
}

TEST_P(GpuBytecode, AProfileTimesEachKernelWhereItRuns) {
  const Model model = BytecodeModel(type, {"x"}, there_and_back).load();
  std::vector<ProfileEvent> events = model.profile({filled(1)});
  std::erase_if(events, [](const ProfileEvent& it) { return it.kernel[0] != 'g'; });
  ASSERT_EQ(events.size(), 2);
  if (type != kDLCUDA) return;
  EXPECT_EQ(events[0].duration_ns, 2 * mock::kKernelNanoseconds);
  EXPECT_EQ(events[1].duration_ns, mock::kKernelNanoseconds);
}

}  // namespace
}  // namespace ferrule::test
