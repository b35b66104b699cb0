#include "codegen/c/firmware.hpp"

#include <map>
#include <set>
#include <unordered_map>

#include "codegen/c/indices.hpp"
#include "codegen/c/operators.hpp"
#include "support/overloaded.hpp"

namespace ferrule::c_backend {
namespace {

using loops::Temp;
using Scope = loops::Buffer::Scope;
using Texts = std::vector<std::string>;

constexpr int kWordBytes = 4;
constexpr int kVectorBytes = 16;
/// How far past its pointer a load can reach: in bytes for words, and in elements for vectors.
constexpr int kWordReach = 1024;
constexpr int kLaneReach = 128;

/// What holds a value.
enum class Form : uint8_t {
  Scalar,
  Word,   ///< Four bytes or two int16, in a u32.
  Words,  ///< Two of those, which one instruction loads.
  Lanes,  ///< Four float32 or integers, in 32 bits each.
  Bytes,  ///< Sixteen.
};

class FunctionPrinter {
 public:
  FunctionPrinter(const loops::Function& function, std::vector<std::string>& complaints)
      : function_(function), complaints_(complaints) {}

  FirmwareFunction run(const std::optional<Sym>& row) {
    Texts parameters;
    for (int number = 0; number < function_.buffers.size(); ++number) {
      if (function_.buffers[number].scope != Scope::Unused) result_.buffers.push_back(number);
    }
    find_words(function_.body);
    if (row) out_.line("(void){};", IndexPrinter::name_of(*row->atom()));
    print(function_.body);
    for (const int number : result_.buffers) {
      const loops::Buffer& buffer = function_.buffers[number];
      parameters.push_back(fmt::format("{}{}* {}", stored_.contains(number) ? "" : "const ",
                                       stored_type_name(buffer.type.dtype), buffer.name));
    }
    if (row) parameters.push_back(IndexPrinter::declaration(*row));
    if (parameters.empty()) parameters.emplace_back("void");
    result_.text =
        fmt::format("({}) {{\n{}  return 0;\n}}\n", fmt::join(parameters, ", "), out_.text());
    return std::move(result_);
  }

 private:
  struct Cursor {
    std::string name;
    int64_t start = 0;
  };

  /// Four lanes are in words only for the sake of what takes them apart.
  void find_words(const loops::Block& block) {
    for (const loops::Statement& statement : block) {
      match(
          statement.kind,
          [&](const loops::Define& define) {
            if (define.result.lanes == 2 && !define.arguments.empty())
              in_words_.insert(define.arguments[0].id);
          },
          [&](const loops::For& loop) { find_words(loop.body); },
          [&](const loops::If& branch) {
            find_words(branch.then);
            find_words(branch.otherwise);
          },
          [](const auto&) {});
    }
  }

  Form form_of(const Temp& value) const {
    if (value.lanes == 1) return Form::Scalar;
    if (value.lanes == 2 || in_words_.contains(value.id))
      return value.lanes * size_of(value.dtype) == kWordBytes ? Form::Word : Form::Words;
    return value.lanes == kVectorBytes ? Form::Bytes : Form::Lanes;
  }

  std::string type_of(const Temp& value) const {
    switch (form_of(value)) {
      case Form::Scalar: return type_name(value.dtype);
      case Form::Word: return "u32";
      case Form::Words: return "u32x2";
      case Form::Lanes: return value.dtype == DType::F32 ? "f32x4" : "i32x4";
      case Form::Bytes: return "i8x16";
    }
    bug("unknown form");
  }

  /// A narrowing cast of lanes leaves their high bits as they were, since most are only stored.
  std::string text_of(const Temp& value) const {
    const std::string& text = temps_.at(value.id);
    if (!narrowed_.contains(value.id)) return text;
    const int spare = 32 - 8 * size_of(value.dtype);
    return is_signed(value.dtype) ? fmt::format("extend_i32x4({}, {})", text, spare)
                                  : fmt::format("({} & fill_i32x4({}))", text, UINT32_MAX >> spare);
  }

  void print(const loops::Block& block) {
    cursors_.clear();
    for (const loops::Statement& statement : block)
      std::visit([&](const auto& kind) { this->print(kind); }, statement.kind);
    cursors_.clear();
  }

  void print(const loops::Define& define) {
    const Temp& result = define.result;
    if (const auto* value = std::get_if<Scalar>(&define.operation)) {
      temps_[result.id] = spell_literal(*value, result);
      if (result.lanes > 1) scalars_[result.id] = literal(*value);
      return;
    }
    if (std::holds_alternative<loops::Pack>(define.operation) && define.arguments.size() == 1) {
      scalars_[result.id] = text_of(define.arguments[0]);
      temps_[result.id] = fmt::format("fill_{}({})", type_of(result), scalars_[result.id]);
      return;
    }
    const std::string value = spell_operation(define);
    temps_[result.id] = fmt::format("v{}", result.id);
    out_.line("const {} v{} = {};", type_of(result), result.id, value);
  }

  std::string spell_literal(Scalar value, const Temp& result) const {
    if (form_of(result) == Form::Scalar) return literal(value);
    if (form_of(result) == Form::Word)
      return fmt::format("{:#x}u", static_cast<uint16_t>(value.as_integer()) * 0x10001U);
    return fmt::format("fill_{}({})", type_of(result), literal(value));
  }

  std::string spell_operation(const loops::Define& define) {
    const Temp& result = define.result;
    Texts operands;
    for (const Temp& argument : define.arguments) operands.push_back(text_of(argument));
    const auto call = [&](std::string_view name, const Temp& model) {
      return fmt::format("{}_{}({})", name, type_of(model), fmt::join(operands, ", "));
    };
    return match(
        define.operation,
        [&](Op op) {
          if (result.lanes == 1) return spell_scalar(op, define, operands);
          if (op == Op::Bitcast) return "(i32x4)" + operands[0];
          if (op == Op::Cast && is_float(result.dtype)) return call("convert", result);
          if (op != Op::Cast) return spell_lanes(op, define, operands);
          const DType from = define.arguments[0].dtype;
          if (size_of(result.dtype) < kWordBytes &&
              (size_of(result.dtype) <= size_of(from) || is_signed(from)))
            narrowed_.insert(result.id);
          return operands[0];
        },
        [&](const loops::Register& source) { return fmt::format("acc{}", source.id); },
        [&](const loops::Index& index) { return indices_.value(index.value); },
        [&](const loops::Mask& mask) { return indices_.all_hold({mask.base}); },
        [&](const loops::Load& load) {
          const std::string value = spell_load(load, result);
          return operands.empty() ? value : fmt::format("{} ? {} : 0", operands[0], value);
        },
        [&](const loops::Pack&) { return call("pack", result); },
        [&](const loops::Slice& slice) {
          if (result.lanes == 2) return fmt::format("{}.s{}", operands[0], slice.first / 2);
          return fmt::format("({}){}[{}]", type_name(result.dtype), operands[0], slice.first);
        },
        [&](const loops::Dot&) { return call("dot", define.arguments[1]); },
        [&](const loops::MultiplyHigh&) { return call("multiply_high", result); },
        [&](const loops::Saturate& to) { return call(fmt::format("saturate{}", to.bits), result); },
        [&](const loops::Widen& widen) {
          return fmt::format("widen_{}({})", widen.first == 0 ? "even" : "odd", operands[0]);
        },
        [](const auto&) -> std::string { bug("firmware has no such operation"); });
  }

  /// Most vector instructions can take a scalar in place of their second operand.
  std::string spell_lanes(Op op, const loops::Define& define, Texts operands) const {
    std::vector<Temp> arguments = define.arguments;
    if ((op == Op::Add || op == Op::Mul || op == Op::MulAdd) &&
        scalars_.contains(arguments[0].id)) {
      std::swap(arguments[0], arguments[1]);
      std::swap(operands[0], operands[1]);
    }
    const bool by_scalar = op != Op::Min && op != Op::Max && scalars_.contains(arguments[1].id);
    if (by_scalar) operands[1] = scalars_.at(arguments[1].id);
    return fmt::format("{}{}_{}({})", name_of(op), by_scalar ? "_by" : "", type_of(define.result),
                       fmt::join(operands, ", "));
  }

  /// There is no maths library.
  static std::string spell_scalar(Op op, const loops::Define& define, const Texts& operands) {
    const DType type = define.arguments.back().dtype;
    const bool is_helper = op == Op::Abs || op == Op::Sqrt || op == Op::Floor || op == Op::Ceil ||
                           op == Op::Round || op == Op::MulAdd;
    if ((is_helper && is_float(type)) || (op == Op::MulAdd && type == DType::I32))
      return fmt::format("{}_{}({})", name_of(op), type_name(type), fmt::join(operands, ", "));
    return spell(op, define.result.dtype, type, operands);
  }

  std::string element(int buffer, const Sym& offset) {
    return fmt::format("{}[{}]", function_.buffers[buffer].name, indices_.value(offset));
  }

  /// A caller's bytes may lie anywhere.
  std::string_view word_type(int buffer, const Sym& offset) const {
    const loops::Buffer& memory = function_.buffers[buffer];
    const bool is_aligned =
        memory.scope != Scope::Argument && offset * size_of(memory.type.dtype) % kWordBytes == 0;
    return is_aligned ? "u32" : "unaligned_u32";
  }

  /// A pointer that the block's vector loads share, and the constant that takes it to `offset`.
  std::pair<std::string, int64_t> cursor(int buffer, const Sym& offset, int64_t reach) {
    Cursor& latest = cursors_[buffer][offset - offset.constant_term()];
    const int64_t step = offset.constant_term() - latest.start;
    if (!latest.name.empty() && step >= 0 && step < reach) return {latest.name, step};
    latest = {fmt::format("p{}", pointers_++), offset.constant_term()};
    out_.line("const {}* {} = &{};", stored_type_name(function_.buffers[buffer].type.dtype),
              latest.name, element(buffer, offset));
    out_.line("PIN({});", latest.name);
    return {latest.name, 0};
  }

  std::string spell_load(const loops::Load& load, const Temp& result) {
    const Form form = form_of(result);
    if (form == Form::Scalar) return element(load.buffer, load.offset);
    const int size = size_of(result.dtype);
    const auto [pointer, near] =
        cursor(load.buffer, load.offset, form <= Form::Words ? kWordReach / size : kLaneReach);
    if (form == Form::Words) return fmt::format("LOAD_WORDS({}, {})", pointer, near * size);
    if (form == Form::Word)
      return fmt::format("*(const {}*)(const void*)&{}[{}]", word_type(load.buffer, load.offset),
                         pointer, near);
    return fmt::format("load_{}({}, {})", stored_type_name(result.dtype, result.lanes), pointer,
                       near);
  }

  void print(const loops::Store& store) {
    stored_.insert(store.buffer);
    const std::string place = element(store.buffer, store.offset);
    const std::string& value = temps_.at(store.value.id);
    const std::string test = store.mask ? fmt::format("if ({}) ", text_of(*store.mask)) : "";
    if (form_of(store.value) == Form::Scalar) return out_.line("{}{} = {};", test, place, value);
    if (form_of(store.value) == Form::Word)
      return out_.line("*({}*)(void*)&{} = {};", word_type(store.buffer, store.offset), place,
                       value);
    out_.line("store_{}(&{}, {});", stored_type_name(store.value.dtype, store.value.lanes), place,
              value);
  }

  void print(const loops::Assign& assign) {
    const bool is_new = registers_.insert(assign.target.id).second;
    out_.line("{}acc{} = {};", is_new ? type_of(assign.value) + " " : "", assign.target.id,
              text_of(assign.value));
  }

  void print(const loops::Bind& bind) {
    const std::string declaration = IndexPrinter::declaration(bind.variable);
    out_.line("const {} = ({}){};", declaration, declaration.substr(0, declaration.find(' ')),
              text_of(bind.value));
    out_.line("(void){};", IndexPrinter::name_of(*bind.variable.atom()));
    indices_.start(bind.variable);
  }

  void print(const loops::Require& require) {
    const size_t number = add_complaint(complaints_, require.complaint);
    result_.can_fail = true;
    out_.line("if (!{}) return {};", text_of(require.condition), number + 1);
  }

  void print(const loops::For& loop) {
    indices_.loop("ROLLED ", loop.variable, [&] { print(loop.body); });
  }

  void print(const loops::If& branch) {
    const Body otherwise = [&] { print(branch.otherwise); };
    indices_.branch(
        branch.conditions, [&] { print(branch.then); },
        branch.otherwise.empty() ? Body() : otherwise);
  }

  void print(const loops::Prefetch& /*hint*/) {}
  void print(const loops::Fence& /*hint*/) {}
  static void print(const loops::Grid& /*grid*/) { bug("a grid is in firmware"); }
  static void print(const loops::Barrier& /*barrier*/) { bug("a barrier is in firmware"); }

  const loops::Function& function_;
  std::vector<std::string>& complaints_;
  FirmwareFunction result_;
  Source out_;
  IndexPrinter indices_{out_};
  std::unordered_map<int, std::string> temps_;
  /// By buffer, and by the part of the offset that varies.
  std::map<int, std::map<Sym, Cursor, SymLess>> cursors_;
  int pointers_ = 0;
  std::unordered_map<int, std::string> scalars_;  ///< What fills every lane of a vector.
  std::set<int> in_words_;
  std::set<int> narrowed_;
  std::set<int> registers_;
  std::set<int> stored_;
};

}  // namespace

FirmwareFunction print_firmware(const loops::Function& function, const std::optional<Sym>& row,
                                std::vector<std::string>& complaints) {
  return FunctionPrinter(function, complaints).run(row);
}

}  // namespace ferrule::c_backend
