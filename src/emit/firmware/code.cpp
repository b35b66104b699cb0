#include "emit/firmware/code.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "codegen/c/firmware.hpp"
#include "codegen/c/source.hpp"
#include "emit/firmware/text.hpp"
#include "runtime/formats/files.hpp"
#include "support/arithmetic.hpp"

namespace ferrule::firmware {
namespace {

using c_backend::stored_type_name;
using Scope = loops::Buffer::Scope;
using Texts = std::vector<std::string>;

constexpr size_t kMaxNamedSources = 4;

/// C has no literal for an infinity or a NaN, so such floats are written as their bits.
DType literal_type(const Array& values) {
  const DType dtype = values.dtype();
  bool is_plain = dtype != DType::Bool && !is_storage_only(dtype);
  for (int64_t i = 0; is_plain && is_float(dtype) && i < values.size(); ++i)
    is_plain = std::isfinite(element(values, i).as_real());
  return is_plain ? dtype : bits_type(dtype);
}

std::string define_array(const std::string& name, const Array& source) {
  const Array values(literal_type(source), {std::max<int64_t>(source.size(), 1)});
  std::ranges::copy(source.bytes(), values.bytes().begin());
  Texts items;
  items.reserve(values.size());
  dispatch(values.dtype(), [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      for (const T value : values.elements<T>()) {
        if constexpr (std::is_floating_point_v<T>) {
          items.push_back(fmt::format("{:#}{}", value, sizeof(T) == 4 ? "f" : ""));
        } else if (std::is_same_v<T, int64_t> && static_cast<int64_t>(value) == INT64_MIN) {
          items.emplace_back("INT64_MIN");
        } else {
          items.push_back(fmt::format("{}{}", value, std::is_same_v<T, uint64_t> ? "u" : ""));
        }
      }
    }
  });
  return fmt::format("static const {} {}[{}] {}= {};\n", stored_type_name(values.dtype()), name,
                     values.size(), size_of(values.dtype()) < 4 ? "ALIGNED " : "",
                     initializer(items));
}

std::string describe(const Network::Layer& layer) {
  Texts names;
  for (const std::string& source : layer.sources) names.push_back(string_literal(source));
  if (names.size() > kMaxNamedSources) {
    names.resize(kMaxNamedSources);
    names.emplace_back("...");
  }
  return names.empty() ? "" : fmt::format("/* {} */", fmt::join(names, ", "));
}

class CodeWriter {
 public:
  CodeWriter(const Network& network, const Plan& plan) : network_(network), plan_(plan) {}

  Code run() {
    for (size_t step = 0; step < plan_.steps.size(); ++step) add_step(step);
    code_.distinct_layers = names_.size();
    return std::move(code_);
  }

 private:
  /// Equal arrays are stored once.
  std::string weights_of(const Array& values) {
    const auto [entry, is_new] = arrays_.try_emplace({values.dtype(), text_of(values.bytes())});
    if (is_new) {
      entry->second = fmt::format("weights_{}", arrays_.size() - 1);
      code_.weights += define_array(entry->second, values);
      code_.weight_bytes += round_up(std::ssize(values.bytes()), 4);
    }
    return literal_type(values) == values.dtype()
               ? entry->second
               : fmt::format("(const {}*)(const void*){}", stored_type_name(values.dtype()),
                             entry->second);
  }

  /// Defines the layer's function, and returns a statement that calls it.
  std::string add_layer(const Network::Layer& layer, const micro::Routine& routine,
                        Code::StepFunction& step) {
    const c_backend::FirmwareFunction printed =
        c_backend::print_firmware(routine.function, routine.row, code_.complaints);
    const auto [entry, is_new] =
        names_.try_emplace(printed.text, fmt::format("{}_{}", routine.kind, names_.size()));
    if (is_new) code_.functions += fmt::format("\nLAYER int {}{}", entry->second, printed.text);
    Code::LayerFunction& function = code_.layers.emplace_back(entry->second, routine.kind);

    const std::vector<int64_t> scratch = lay_out_scratch(routine);
    Texts arguments;
    for (const int number : printed.buffers) {
      const loops::Buffer& buffer = routine.function.buffers[number];
      const std::string type = stored_type_name(buffer.type.dtype);
      if (buffer.contents) {
        arguments.push_back(weights_of(*buffer.contents));
        function.weight_bytes += std::ssize(buffer.contents->bytes());
      } else if (buffer.scope == Scope::Call) {
        arguments.push_back(fmt::format("({}*)AT(scratch, {})", type, scratch[number]));
        used_.insert("scratch");
      } else {
        const std::string name = fmt::format("t{}", layer.tensors.at(number));
        arguments.push_back(fmt::format(
            "({}{}*){}", number == layer.definition.output ? "" : "const ", type, name));
        used_.insert(name);
      }
    }
    if (routine.row) arguments.emplace_back("row");
    step.can_fail = step.can_fail || printed.can_fail;
    const std::string call = fmt::format("{}({})", function.name, fmt::join(arguments, ", "));
    return printed.can_fail ? fmt::format("if ((status = {}) != 0) return status;", call)
                            : call + ";";
  }

  Code::StepFunction find_tensors(const Step& step) const {
    Code::StepFunction function;
    for (int layer = step.first; layer <= step.last; ++layer) {
      for (const TensorId input : network_.layers[layer].inputs()) {
        if (network_.tensors[input].first < step.first &&
            std::ranges::count(function.inputs, input) == 0)
          function.inputs.push_back(input);
      }
      const TensorId output = network_.layers[layer].output();
      const Network::Tensor& tensor = network_.tensors[output];
      const bool is_inner = !tensor.is_port && tensor.last <= step.last && layer != step.last;
      (is_inner ? function.inner : function.outputs).push_back(output);
    }
    return function;
  }

  void write_band(c_backend::Source& out, const Step& step, const Texts& calls) const {
    Texts turns;
    for (const int turn : step.turns.table) turns.push_back(std::to_string(turn));
    out.line("/* The layers take turns, each to compute its next row. */");
    out.line("static const u8 turns[] = {};", initializer(turns, 2));
    out.line("u16 rows[{}] = {{0}};", calls.size());
    const auto& [table, begin, end, repeats] = step.turns;
    const std::string heading =
        repeats == 1
            ? fmt::format("turn = 0; turn < {}; ++turn", table.size())
            : fmt::format(
                  "turn = 0, laps = {}; turn < {}; turn = turn == {} && --laps > 0 ? {} : turn + 1",
                  repeats, table.size(), end - 1, begin);
    out.block(fmt::format("ROLLED for (i32 {})", heading), [&] {
      out.line("const i32 row = rows[turns[turn]]++;");
      out.block("switch (turns[turn])", [&] {
        for (int i = 0; i < calls.size(); ++i) {
          out.line("{}: {}", i + 1 < calls.size() ? fmt::format("case {}", i) : "default",
                   describe(network_.layers[step.first + i]));
          out.line("  {}", calls[i]);
          out.line("  break;");
        }
      });
    });
  }

  void add_step(size_t number) {
    const Step& step = plan_.steps[number];
    Code::StepFunction& function = code_.steps.emplace_back(find_tensors(step));
    used_.clear();
    Texts calls;
    for (const micro::Routine& routine : plan_.routines[number])
      calls.push_back(add_layer(network_.layers[step.first + calls.size()], routine, function));

    c_backend::Source body;
    if (function.can_fail) body.line("int status;");
    Texts parameters;
    const auto add_parameter = [&](bool is_written, const std::string& name) {
      parameters.push_back(fmt::format("{}void* {}", is_written ? "" : "const ", name));
      if (!used_.contains(name)) body.line("(void){};", name);
    };
    for (const TensorId tensor : function.parameters())
      add_parameter(parameters.size() >= function.inputs.size(), fmt::format("t{}", tensor));
    if (step.scratch_bytes > 0) add_parameter(true, "scratch");
    step.is_band() ? write_band(body, step, calls) : body.line("{}", calls.front());
    code_.functions += fmt::format(
        "\n{}\n{} int step_{}({}) {{\n{}  return 0;\n}}\n",
        step.is_band() ? "/* A band. */" : describe(network_.layers[step.first]),
        step.is_band() ? "LAYER" : "static", number, fmt::join(parameters, ", "), body.text());
  }

  const Network& network_;
  const Plan& plan_;
  Code code_;
  std::map<std::pair<DType, std::string_view>, std::string> arrays_;
  /// Of the layers' functions, by their text.
  std::unordered_map<std::string, std::string> names_;
  std::set<std::string> used_;  ///< Of the step's parameters.
};

}  // namespace

Code generate_code(const Network& network, const Plan& plan) {
  return CodeWriter(network, plan).run();
}

}  // namespace ferrule::firmware
