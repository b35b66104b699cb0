#include "codegen/llvm/grids.hpp"

#include "runtime/formats/device_program.hpp"

namespace ferrule::llvm_backend {
namespace {

// The type codes of packed values.
constexpr int32_t kInteger = 0;
constexpr int32_t kPointer = 3;

/// The hook has given the call its error.
void leave_on_failure(const Frame& frame, ValueRef status) {
  frame.out.branch(LLVMBuildIsNotNull(frame.out, status, ""), [&] { frame.leave(-1); });
}

/// Another runtime may load the same library and set its hooks, so no handle is kept between calls.
ValueRef find_launch_function(const Frame& frame) {
  const Module& module = frame.out.module();
  ValueRef handle = frame.out.slot(module.pointer());
  leave_on_failure(frame, frame.call_hook("__TVMBackendGetFuncFromEnv", module.integer(32),
                                          {LLVMConstNull(module.pointer()),
                                           module.text(formats::kLaunchFunction), handle}));
  return frame.out.load(module.pointer(), handle);
}

void call_launch_function(const Frame& frame, const std::vector<ValueRef>& arguments) {
  const Writer& out = frame.out;
  const Module& module = out.module();
  ValueRef values = out.slot(LLVMArrayType2(module.integer(64), arguments.size()));
  ValueRef codes = out.slot(LLVMArrayType2(module.integer(32), arguments.size()));
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    const int32_t code = LLVMTypeOf(arguments[i]) == module.pointer() ? kPointer : kInteger;
    LLVMBuildStore(out, arguments[i], out.offset(values, module.i64(i * kWordBytes)));
    LLVMBuildStore(out, module.i32(code), out.offset(codes, module.i64(i * int64_t{sizeof code})));
  }
  leave_on_failure(
      frame, frame.call_hook(
                 "__TVMFuncCall", module.integer(32),
                 {find_launch_function(frame), values, codes, module.i32(std::ssize(arguments)),
                  out.slot(module.integer(64)), out.slot(module.integer(32))}));
}

}  // namespace

void queue_grid(const Frame& frame, const c_backend::DeviceCode& code, size_t entry,
                const loops::Grid& grid) {
  const Module& module = frame.out.module();
  const IndexEmitter& indices = frame.environment.indices;
  std::vector<ValueRef> arguments{
      module.data(".program", code.program), module.i64(std::ssize(code.program)),
      module.i64(static_cast<int64_t>(entry)), indices.value(grid.blocks())};
  for (const int buffer : code.launches.at(entry).buffers)
    arguments.insert(arguments.end(), {frame.environment.buffers[buffer], frame.offsets[buffer]});
  for (const Sym& size : code.launches.at(entry).sizes) arguments.push_back(indices.value(size));
  frame.out.branch(indices.all_hold({grid.blocks() - 1}),
                   [&] { call_launch_function(frame, arguments); });
}

}  // namespace ferrule::llvm_backend
