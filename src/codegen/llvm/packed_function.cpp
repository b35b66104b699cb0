#include "codegen/llvm/packed_function.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>

#include "codegen/llvm/frame.hpp"
#include "codegen/llvm/grids.hpp"
#include "codegen/llvm/static_arguments.hpp"
#include "runtime/formats/device_program.hpp"
#include "runtime/formats/tensor_type.hpp"
#include "support/overloaded.hpp"

namespace ferrule::llvm_backend {
namespace {

using Declared = loops::Buffer::Declared;
using Scope = loops::Buffer::Scope;

/// Whether a block writes to thread scratch outside its parallel loops.
bool uses_thread_scratch(const loops::Function& function, const loops::Block& block) {
  return std::ranges::any_of(block, [&](const loops::Statement& statement) {
    return match(
        statement.kind,
        [&](const loops::Store& store) {
          return function.buffers[store.buffer].scope == Scope::Thread;
        },
        [&](const loops::For& loop) {
          return !loop.parallel && uses_thread_scratch(function, loop.body);
        },
        [&](const loops::If& branch) {
          return uses_thread_scratch(function, branch.then) ||
                 uses_thread_scratch(function, branch.otherwise);
        },
        [](const auto&) { return false; });
  });
}

class PackedFunction {
 public:
  PackedFunction(const Module& module, const loops::Function& function, const std::string& symbol)
      : module_(module),
        function_(function),
        symbol_(symbol),
        entry_(module, function, symbol,
               {module.pointer(), module.pointer(), module.integer(32), module.pointer(),
                module.pointer(), module.pointer()}) {}

  void define(const c_backend::DeviceCode& device_code) {
    unpack_arguments();
    entry_.allocate(true, uses_thread_scratch(function_, function_.body));
    entry_.environment.launch = [this](const loops::For& loop) { launch(loop); };
    size_t grids = 0;
    entry_.environment.queue = [&](const loops::Grid& grid) {
      queue_grid(entry_, device_code, grids++, grid);
    };
    StatementEmitter statements(entry_.out, entry_.environment);
    statements.emit(function_.body);
    statements.finish();
    entry_.leave(0);
  }

  void define_as_call(const Callee& callee) {
    unpack_arguments();
    const Writer& out = entry_.out;
    ValueRef target = LLVMAddFunction(module_.get(), callee.symbol.c_str(),
                                      LLVMGlobalGetValueType(out.function()));
    LLVMSetVisibility(target, LLVMHiddenVisibility);
    ValueRef values = out.offset(out.parameter(0), module_.i64(callee.skipped * kWordBytes));
    ValueRef codes = out.offset(out.parameter(1), module_.i64(callee.skipped * int64_t{4}));
    ValueRef count = module_.i32(std::ssize(function_.arguments) - callee.skipped);
    LLVMBuildRet(out, out.call(module_.integer(32), target,
                               {values, codes, count, out.parameter(3), out.parameter(4),
                                out.parameter(5)}));
  }

  void define_as_counter() {
    unpack_arguments();
    ValueRef count = LLVMAddGlobal(module_.get(), module_.integer(32), "count");
    LLVMSetLinkage(count, LLVMInternalLinkage);
    LLVMSetInitializer(count, module_.i32(0));
    ValueRef before = LLVMBuildAtomicRMW(entry_.out, LLVMAtomicRMWBinOpAdd, count, module_.i32(1),
                                         LLVMAtomicOrderingMonotonic, 0);
    LLVMBuildStore(entry_.out, before, entry_.environment.buffers[function_.arguments.front()]);
    entry_.leave(0);
  }

 private:
  /// A graph is not trusted to match its kernels, so each argument is checked before it is used.
  void unpack_arguments() {
    const Writer& out = entry_.out;
    const std::vector<int>& arguments = function_.arguments;
    entry_.require(out.compare(LLVMIntEQ, out.parameter(2), module_.i32(std::ssize(arguments))),
                   fmt::format("{} takes {} arguments", symbol_, arguments.size()));
    const auto has_free_sizes = [&](int buffer) {
      return !is_static(function_.buffers[buffer].type.shape);
    };
    if (std::ranges::none_of(arguments, has_free_sizes)) return unpack_static_arguments();

    // The free sizes come from the shapes, so all of those are read before any is compared.
    std::vector<ValueRef> tensors;
    tensors.reserve(arguments.size());
    for (int position = 0; position < arguments.size(); ++position)
      tensors.push_back(unpack_tensor(position));
    for (int position = 0; position < arguments.size(); ++position)
      check_shape(position, tensors[position]);
  }

  void unpack_static_arguments() {
    const Writer& out = entry_.out;
    std::vector<StaticArgument> expected;
    for (int position = 0; position < function_.arguments.size(); ++position) {
      const Declared type = type_of(position);
      expected.push_back({type.dtype, extents_of(type.shape), complaint_about(position)});
    }
    check_static_arguments(out, expected, function_.device,
                           [this](ValueRef complaint) { entry_.fail(complaint); });
    for (int position = 0; position < function_.arguments.size(); ++position) {
      take_data(position, out.load(module_.pointer(), out.parameter(0), position * kWordBytes));
    }
  }

  void take_data(int position, ValueRef tensor) {
    const int buffer = function_.arguments[position];
    entry_.environment.buffers[buffer] = entry_.out.load(module_.pointer(), tensor, layout_.data);
    if (function_.device != kDLCPU)
      entry_.offsets[buffer] = entry_.out.load(module_.integer(64), tensor, layout_.byte_offset);
  }

  Declared type_of(int position) const {
    const loops::Buffer& buffer = function_.buffers[function_.arguments[position]];
    return buffer.declared.value_or(Declared{to_dlpack(buffer.type.dtype), buffer.type.shape});
  }

  std::string complaint_about(int position) const {
    const Declared type = type_of(position);
    return fmt::format("argument {} of {} must be a compact {} tensor of shape {} on the {}",
                       position, symbol_, formats::dtype_name(type.dtype), to_string(type.shape),
                       function_.device == kDLCPU
                           ? "CPU"
                           : fmt::format("{} GPU, aligned to {} bytes",
                                         function_.device == kDLCUDA ? "CUDA" : "OpenCL",
                                         formats::kDeviceAlignment));
  }

  void require_of(int position, const std::vector<ValueRef>& conditions) const {
    entry_.require(entry_.out.all_of(conditions), complaint_about(position));
  }

  ValueRef extent_at(ValueRef array, size_t axis) const {
    return entry_.out.load(module_.integer(64), array, static_cast<int64_t>(axis) * kWordBytes);
  }

  ValueRef unpack_tensor(int position) {
    const Writer& out = entry_.out;
    const Declared type = type_of(position);
    ValueRef code = out.load(module_.integer(32), out.parameter(1), position * int64_t{4});
    ValueRef tensor = out.load(module_.pointer(), out.parameter(0), position * kWordBytes);
    require_of(position, {is_tensor_code(out, code), LLVMBuildIsNotNull(out, tensor, "")});

    const auto field_is = [&](int64_t offset, ValueRef expected) {
      return out.compare(LLVMIntEQ, out.load(LLVMTypeOf(expected), tensor, offset), expected);
    };
    require_of(position,
               {is_placed_on(out, tensor, function_.device),
                field_is(layout_.ndim, module_.i32(std::ssize(type.shape))),
                field_is(layout_.dtype, module_.i32(std::bit_cast<int32_t>(type.dtype)))});

    take_data(position, tensor);
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const Sym& extent = type.shape[axis];
      if (extent.atom() == nullptr || !extent.atom()->is_leaf() ||
          std::ranges::count(sizes_, extent) > 0)
        continue;
      sizes_.push_back(extent);
      entry_.environment.indices.bind(
          *extent.atom(), extent_at(out.load(module_.pointer(), tensor, layout_.shape), axis));
    }
    return tensor;
  }

  void check_shape(int position, ValueRef tensor) const {
    const Writer& out = entry_.out;
    const Shape shape = type_of(position).shape;
    const auto matches = [&](ValueRef array, size_t axis, const Sym& expected) {
      return out.compare(LLVMIntEQ, extent_at(array, axis),
                         entry_.environment.indices.value(expected));
    };
    ValueRef extents = out.load(module_.pointer(), tensor, layout_.shape);
    std::vector<ValueRef> conditions;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      conditions.push_back(matches(extents, axis, shape[axis]));
    require_of(position, conditions);

    ValueRef strides = out.load(module_.pointer(), tensor, layout_.strides);
    out.branch(LLVMBuildIsNotNull(out, strides, ""), [&] {
      conditions.clear();
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != 1)
          conditions.push_back(matches(strides, axis, product(std::span(shape).subspan(axis + 1))));
      }
      require_of(position, conditions);
    });
  }

  /// The loop's body becomes a function of its own. Task `id` of `count` takes its even share of
  /// the turns, and finds the shared buffers and the free sizes in a closure.
  void launch(const loops::For& loop) {
    const Writer& out = entry_.out;
    Frame task(module_, function_, symbol_ + ".task",
               {module_.integer(32), module_.pointer(), module_.pointer()});
    LLVMSetLinkage(task.out.function(), LLVMInternalLinkage);

    ValueRef closure =
        out.slot(LLVMArrayType2(module_.integer(64), function_.buffers.size() + sizes_.size()));
    int64_t used = 0;
    const auto capture = [&](ValueRef value) {
      LLVMBuildStore(out, value, out.offset(closure, module_.i64(used)));
      return task.out.load(LLVMTypeOf(value), task.out.parameter(2),
                           std::exchange(used, used + kWordBytes));
    };
    for (size_t i = 0; i < function_.buffers.size(); ++i) {
      const Scope scope = function_.buffers[i].scope;
      if (scope == Scope::Argument || scope == Scope::Call)
        task.environment.buffers[i] = capture(entry_.environment.buffers[i]);
    }
    for (const Sym& size : sizes_)
      task.environment.indices.bind(*size.atom(), capture(entry_.environment.indices.value(size)));
    define_task(task, loop);

    // A count of zero leaves the number of tasks to the runtime.
    ValueRef count = out.select(entry_.environment.indices.all_hold({loop.surplus}), module_.i32(0),
                                module_.i32(1));
    ValueRef status = entry_.call_hook("__TVMBackendParallelLaunch", module_.integer(32),
                                       {task.out.function(), closure, count});
    out.branch(out.compare(LLVMIntNE, status, module_.i32(0)), [&] { entry_.leave(-1); });
  }

  void define_task(Frame& task, const loops::For& loop) const {
    const Writer& out = task.out;
    const auto widen = [&](ValueRef value) {
      return LLVMBuildZExt(out, value, module_.integer(64), "");
    };
    ValueRef id = widen(out.parameter(0));
    ValueRef count =
        widen(out.load(module_.integer(32), out.parameter(1), module_.target().pointer_bytes()));
    ValueRef turns = task.environment.indices.value(max(loop.variable.atom()->extent(), 0));
    const auto start_of = [&](ValueRef which) {
      return LLVMBuildUDiv(out, LLVMBuildMul(out, which, turns, ""), count, "");
    };
    ValueRef begin = start_of(id);
    ValueRef end = start_of(LLVMBuildAdd(out, id, module_.i64(1), ""));
    out.branch(out.compare(LLVMIntEQ, begin, end), [&] { task.leave(0); });

    task.allocate(false, uses_thread_scratch(function_, loop.body));
    StatementEmitter statements(out, task.environment);
    statements.emit(loop, begin, end);
    statements.finish();
    task.leave(0);
  }

  const Module& module_;
  const TensorLayout layout_{module_.target().pointer_bytes()};
  const loops::Function& function_;
  const std::string& symbol_;
  Frame entry_;
  std::vector<Sym> sizes_;
};

}  // namespace

void define_packed_function(const Module& module, const loops::Function& function,
                            const std::string& symbol, const std::optional<Callee>& callee,
                            const c_backend::DeviceCode& device_code) {
  PackedFunction packed(module, function, symbol);
  if (!callee) return packed.define(device_code);
  if (callee->symbol.empty()) return packed.define_as_counter();
  packed.define_as_call(*callee);
}

}  // namespace ferrule::llvm_backend
