#include "codegen/llvm/static_arguments.hpp"

#include <array>
#include <cstddef>
#include <vector>

#include "runtime/formats/device_program.hpp"

namespace ferrule::llvm_backend {
namespace {

/// A pointer, a DLTensor and an NDArray.
constexpr std::array kTensorCodes{3, 7, 13};

struct Row {
  DLDataType dtype;
  int32_t rank;
  int64_t first_axis;
  int64_t complaint;  ///< An offset in the text.
};

struct Axis {
  int64_t extent;
  int64_t stride;
};

class Checker {
 public:
  Checker(const Writer& out, std::span<const StaticArgument> arguments, DLDeviceType device,
          const std::function<void(ValueRef)>& fail)
      : out_(out), module_(out.module()), device_(device), fail_(fail) {
    std::vector<Row> rows;
    std::vector<Axis> axes;
    std::string complaints;
    for (const auto& [dtype, shape, complaint] : arguments) {
      rows.push_back(
          {dtype, static_cast<int32_t>(shape.size()), std::ssize(axes), std::ssize(complaints)});
      for (size_t axis = 0; axis < shape.size(); ++axis)
        axes.push_back({shape[axis], element_count(std::span(shape).subspan(axis + 1))});
      complaints.append(complaint).push_back('\0');
    }
    rows_ = module_.data(".arguments", std::as_bytes(std::span(rows)));
    axes_ = module_.data(".axes", std::as_bytes(std::span(axes)));
    complaints_ = module_.text(complaints);
  }

  void check(ValueRef position) const {
    TypeRef i32 = module_.integer(32);
    TypeRef i64 = module_.integer(64);
    ValueRef row = item(rows_, position, sizeof(Row));
    ValueRef code = out_.load(i32, item(out_.parameter(1), position, sizeof(int32_t)));
    ValueRef tensor =
        out_.load(module_.pointer(), item(out_.parameter(0), position, sizeof(int64_t)));
    require(row, {is_tensor_code(out_, code), LLVMBuildIsNotNull(out_, tensor, "")});

    ValueRef rank = out_.load(i32, row, offsetof(Row, rank));
    require(row, {is_placed_on(out_, tensor, device_), holds(tensor, layout_.ndim, rank),
                  holds(tensor, layout_.dtype, out_.load(i32, row))});
    out_.branch(LLVMBuildIsNotNull(out_, rank, ""), [&] {
      out_.loop(module_.i64(0), LLVMBuildZExt(out_, rank, i64, ""),
                [&](ValueRef axis) { check_axis(row, tensor, axis); });
    });
  }

 private:
  void check_axis(ValueRef row, ValueRef tensor, ValueRef axis) const {
    TypeRef i64 = module_.integer(64);
    ValueRef first = item(axes_, out_.load(i64, row, offsetof(Row, first_axis)), sizeof(Axis));
    ValueRef expected = item(first, axis, sizeof(Axis));
    ValueRef extent = out_.load(i64, expected, offsetof(Axis, extent));
    ValueRef shape = out_.load(module_.pointer(), tensor, layout_.shape);
    require(row, {holds(item(shape, axis, sizeof(int64_t)), 0, extent)});

    ValueRef strides = out_.load(module_.pointer(), tensor, layout_.strides);
    ValueRef steps = out_.compare(LLVMIntNE, extent, module_.i64(1));
    out_.branch(LLVMBuildAnd(out_, steps, LLVMBuildIsNotNull(out_, strides, ""), ""), [&] {
      require(row, {holds(item(strides, axis, sizeof(int64_t)), 0,
                          out_.load(i64, expected, offsetof(Axis, stride)))});
    });
  }

  ValueRef item(ValueRef array, ValueRef index, int64_t bytes) const {
    return out_.offset(array, LLVMBuildMul(out_, index, module_.i64(bytes), ""));
  }

  ValueRef holds(ValueRef pointer, int64_t offset, ValueRef value) const {
    return out_.compare(LLVMIntEQ, out_.load(LLVMTypeOf(value), pointer, offset), value);
  }

  void require(ValueRef row, const std::vector<ValueRef>& conditions) const {
    out_.branch(out_.all_of(conditions), {}, [&] {
      fail_(
          out_.offset(complaints_, out_.load(module_.integer(64), row, offsetof(Row, complaint))));
    });
  }

  const Writer& out_;
  const Module& module_;
  DLDeviceType device_;
  const TensorLayout layout_{module_.target().pointer_bytes()};
  const std::function<void(ValueRef)>& fail_;
  ValueRef rows_ = nullptr;
  ValueRef axes_ = nullptr;
  ValueRef complaints_ = nullptr;
};

}  // namespace

ValueRef is_tensor_code(const Writer& out, ValueRef code) {
  ValueRef any = LLVMConstNull(out.module().integer(1));
  for (const int accepted : kTensorCodes)
    any = LLVMBuildOr(out, out.compare(LLVMIntEQ, code, out.module().i32(accepted)), any, "");
  return any;
}

ValueRef is_placed_on(const Writer& out, ValueRef tensor, DLDeviceType device) {
  const Module& module = out.module();
  const TensorLayout layout{module.target().pointer_bytes()};
  // Firmware's compilers give an enum one byte, and the padding after it may hold anything.
  TypeRef type = module.integer(module.target().architecture == Architecture::CortexM ? 8 : 32);
  ValueRef is_there =
      out.compare(LLVMIntEQ, out.load(type, tensor, layout.device), LLVMConstInt(type, device, 0));
  ValueRef excess = out.load(module.integer(64), tensor, layout.byte_offset);
  // OpenCL's data is the handle of a buffer, whose start is aligned.
  if (device == kDLCUDA)
    excess = LLVMBuildAdd(out, excess, out.load(module.integer(64), tensor, layout.data), "");
  if (device != kDLCPU)
    excess = LLVMBuildAnd(out, excess, module.i64(formats::kDeviceAlignment - 1), "");
  return LLVMBuildAnd(out, is_there, LLVMBuildIsNull(out, excess, ""), "");
}

void check_static_arguments(const Writer& out, std::span<const StaticArgument> arguments,
                            DLDeviceType device, const std::function<void(ValueRef)>& fail) {
  if (arguments.empty()) return;
  const Checker checker(out, arguments, device, fail);
  out.loop(out.module().i64(0), out.module().i64(std::ssize(arguments)),
           [&](ValueRef position) { checker.check(position); });
}

}  // namespace ferrule::llvm_backend
