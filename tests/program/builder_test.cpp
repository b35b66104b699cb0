#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ferrule/program.hpp"
#include "ferrule/vm.hpp"
#include "tests/harness/errors.hpp"

namespace ferrule::program {
namespace {

using testing::ElementsAre;

template <class T>
vm::Value tensor(std::vector<int64_t> shape, std::vector<T> elements) {
  return DLTensor{
      elements.data(), {kDLCPU, 0}, static_cast<int>(shape.size()), dlpack_type<T>(), shape.data()};
}

vm::Value number(int64_t value) { return tensor<int64_t>({}, {value}); }

template <class T>
std::vector<T> elements(const vm::Value& value) {
  const Tensor copy = value.tensor();
  return {copy.elements<T>().begin(), copy.elements<T>().end()};
}

class Programs : public testing::Test {
 protected:
  vm::VirtualMachine machine() const {
    const vm::Library library = vm::Library::open_bytes(program.compile().library);
    return vm::VirtualMachine(vm::Executable::within(library).value());
  }

  void define_main(std::vector<Parameter> parameters,
                   const std::function<Value(const Values&)>& body) {
    program.define(program.declare("main", std::move(parameters)), body);
  }

  Builder program;
  const Type integer{"int64"};
  const Type vector{"float32", {"n"}};
};

TEST_F(Programs, ACallInTailPositionTakesNoStack) {
  const Function sum = program.declare("main", {{"n", integer}, {"total", integer}}, integer);
  program.define(sum, [&](const Values& v) {
    return program.branch(
        equal(v[0], 0), [&] { return v[1]; },
        [&] { return program.call(sum, {v[0] - 1, v[1] + v[0]}); });
  });
  EXPECT_THAT(elements<int64_t>(machine().run({number(1'000'000), number(0)})),
              ElementsAre(500'000'500'000));
}

TEST_F(Programs, RunawayRecursionStopsAndTheMachineStillRuns) {
  const Function count = program.declare("main", {{"n", integer}}, integer);
  program.define(count, [&](const Values& n) {
    return program.branch(
        equal(n[0], 0), [&] { return n[0]; }, [&] { return program.call(count, {n[0] - 1}) + 2; });
  });
  const vm::VirtualMachine vm = machine();
  EXPECT_REFUSED(vm.run({number(-1)}), "max_call_depth");
  EXPECT_THAT(elements<int64_t>(vm.run({number(21)})), ElementsAre(42));
}

TEST_F(Programs, ATensorMayGrowFromCallToCall) {
  const Function grow = program.declare("main", {{"x", vector}}, vector);
  program.define(grow, [&](const Values& x) {
    return program.branch(
        less(extent_of(x[0], 0), 4),
        [&] { return program.call(grow, {concatenate({x[0], x[0] + 10}, 0)}); },
        [&] { return x[0]; });
  });
  EXPECT_THAT(elements<float>(machine().run({tensor<float>({1}, {1})})),
              ElementsAre(1, 11, 11, 21));
}

TEST_F(Programs, AMatchWithNoCaseForTheTagFails) {
  define_main({{"option"}}, [&](const Values& option) {
    return program.match(option[0], {{-7, [&] { return program.field(option[0], 0); }}});
  });
  const vm::VirtualMachine vm = machine();
  EXPECT_THAT(elements<int64_t>(vm.run({vm::Value::adt(-7, {number(3)})})), ElementsAre(3));
  EXPECT_REFUSED(vm.run({vm::Value::adt(1, {})}), "no clause of a match applies");
}

TEST_F(Programs, ANamedSizeIsOneSize) {
  define_main({{"a", vector}, {"b", vector}}, [](const Values& v) { return v[0] * v[1]; });
  const vm::VirtualMachine vm = machine();
  const vm::Value pair = tensor<float>({2}, {2, 3});
  EXPECT_THAT(elements<float>(vm.run({pair, pair})), ElementsAre(4, 9));
  EXPECT_REFUSED(vm.run({pair, tensor<float>({1}, {2})}), "does not have the shape [n]");
}

TEST_F(Programs, TensorOperationsInARowAreFused) {
  define_main({{"x", Type{"float32", {3}}}}, [](const Values& x) {
    return where(less(x[0], 0), 0, sqrt(exp(log(x[0]))) / 2 + tanh(x[0] * 0));
  });
  EXPECT_EQ(program.compile().summary.kernels, 1);
  EXPECT_THAT(elements<float>(machine().run({tensor<float>({3}, {-1, 4, 64})})),
              testing::Pointwise(testing::FloatNear(1e-5), {0, 1, 4}));
}

TEST_F(Programs, AMainOfTensorsLoadsAsAModel) {
  define_main({{"x", vector}}, [](const Values& x) {
    return take(x[0], argmax(x[0], 0), 0) + cast(sum(minimum(x[0], 2), {0}), "float32");
  });
  const Model model = Model::load_bytes(program.compile().library);
  const vm::Value x = tensor<float>({3}, {1, 7, 3});
  EXPECT_EQ(model.run({x.view()})[0].elements<float>()[0], 12);
}

TEST_F(Programs, TensorOperationsRunOnATargetsGpu) {
  const Function halve = program.declare("main", {{"x", vector}}, vector);
  program.define(halve, [&](const Values& x) {
    return program.branch(
        less(sum(x[0], {0}), 4), [&] { return x[0]; },
        [&] { return program.call(halve, {x[0] / 2}); });
  });
  const CompiledModel compiled = program.compile({.target = "opencl"});
  EXPECT_EQ(compiled.summary.gpu_calls, 2);
  const vm::Value x = tensor<float>({2}, {8, 16});
  const std::vector<Tensor> results = Model::load_bytes(compiled.library).run({x.view()});
  EXPECT_THAT(results[0].elements<float>(), ElementsAre(1, 2));
  EXPECT_REFUSED(program.compile({.target = "opencl", .placement = {{"*", "cpu"}}}),
                 "no named nodes");
}

TEST_F(Programs, MisuseIsNamed) {
  EXPECT_REFUSED(program.compile(), "no functions");
  EXPECT_REFUSED(program.scalar("int32", 1), "only while a function is being defined");
  EXPECT_REFUSED(program.declare("f", {{"x", Type{"float7"}}}), "'float7' is not supported");
  EXPECT_REFUSED(program.declare("f", {{"x"}, {"x"}}), "two parameters called 'x'");
  const Function f = program.declare("f", {{"x", vector}, {"any"}}, integer);
  EXPECT_REFUSED(program.declare("f", {}), "declared twice");
  EXPECT_REFUSED(program.compile(), "'f' is declared but not defined");
  EXPECT_REFUSED(program.define(f, [](const Values& v) { return v[0]; }),
                 "the result of 'f' must be int64 [], but is float32 [n]");

  program.define(f, [&](const Values& v) {
    const Value one = program.scalar("int64", 1);
    EXPECT_REFUSED(program.call(f, {v[0]}), "takes 2 arguments, not 1");
    EXPECT_REFUSED(program.call(f, {one, one}), "the argument 'x' of 'f' must be float32 [n]");
    EXPECT_REFUSED(v[1] + 1, "give it one with as()");
    EXPECT_REFUSED(v[0] + one, "float32 and int64");
    EXPECT_REFUSED(program.field(v[0], 0), "a tensor has no fields");
    EXPECT_REFUSED(program.branch(one, {}, {}), "must be a bool tensor");
    EXPECT_REFUSED(Builder().construct(0, v), "does not belong to this program");
    Value inner;
    const Value result =
        program.branch(equal(one, 1), [&] { return inner = one + 1; }, [&] { return one; });
    EXPECT_REFUSED(inner + 1, "outside the function or the arm that made it");
    return result;
  });
  EXPECT_THAT(elements<int64_t>(machine().invoke("f", {tensor<float>({0}, {}), number(0)})),
              ElementsAre(2));
}

}  // namespace
}  // namespace ferrule::program
