#include "tools/ferrule/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <utility>

#include "runtime/formats/model_files.hpp"
#include "tools/ferrule/compile.hpp"
#include "tools/ferrule/text.hpp"

namespace ferrule::cli {
namespace {

using Sizes = std::map<std::string, int64_t>;

std::vector<TensorInfo> inputs_of(const std::variant<Model, Kernel, Firmware>& runnable) {
  return std::visit([](const auto& either) { return either.inputs(); }, runnable);
}

/// Shapes that disagree, or that the input cannot take, are left for the model to refuse.
void learn_sizes(const TensorInfo& input, const std::vector<int64_t>& shape, Sizes& sizes) {
  if (shape.size() != input.shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!input.dim_names[axis].empty()) sizes.emplace(input.dim_names[axis], shape[axis]);
  }
}

/// In state, a free size that nothing gives is 0, as it is in a new instance.
std::vector<int64_t> resolve_shape(const TensorInfo& input, const Sizes& sizes) {
  std::vector<int64_t> shape = input.shape;
  std::vector<std::string> hint;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const std::string& name = input.dim_names[axis];
    if (shape[axis] == FERRULE_FREE && sizes.contains(name)) shape[axis] = sizes.at(name);
    if (shape[axis] == FERRULE_FREE && input.state) shape[axis] = 0;
    hint.push_back(shape[axis] != FERRULE_FREE ? std::to_string(shape[axis])
                                               : fmt::format("<{}>", name.empty() ? "?" : name));
  }
  if (!input.has_rank || std::ranges::count(shape, FERRULE_FREE) > 0) {
    throw Error(fmt::format(
        "input '{0}' has a free dimension; give it with --input {0}=FILE.npy or --shape {0}={1}",
        input.name, input.has_rank ? fmt::format("{}", fmt::join(hint, ",")) : "EXTENTS"));
  }
  return shape;
}

template <class Float>
void fill_randomly(std::vector<std::byte>& data, std::mt19937& generator) {
  std::normal_distribution<Float> normal;
  std::generate_n(reinterpret_cast<Float*>(data.data()), data.size() / sizeof(Float),
                  [&] { return normal(generator); });
}

/// Floats of 16 bits, with either sign and from 1/8 to 2. `one` is the bits of 1.
void fill_halves(std::vector<std::byte>& data, uint16_t one, int fraction_bits,
                 std::mt19937& generator) {
  std::uniform_int_distribution<int> magnitude(one - (3 << fraction_bits),
                                               one + (1 << fraction_bits));
  std::generate_n(reinterpret_cast<uint16_t*>(data.data()), data.size() / 2,
                  [&] { return magnitude(generator) | (generator() & 1) << 15; });
}

/// Bytes are often quantised, and wider integers are often indices or masks.
void fill_variously(std::vector<std::byte>& data, DLDataType dtype, std::mt19937& generator) {
  if (dtype.code == kDLFloat && dtype.bits == 16) fill_halves(data, 0x3C00, 10, generator);
  if (dtype.code == kDLBfloat) fill_halves(data, 0x3F80, 7, generator);
  if (dtype.code != kDLInt && dtype.code != kDLUInt && dtype.code != formats::kDlpackBool.code)
    return;
  const unsigned mask = dtype.bits == 8 && dtype.code != formats::kDlpackBool.code ? 0xFF : 1;
  for (size_t i = 0; i < data.size(); i += (dtype.bits + 7) / 8)
    data[i] = static_cast<std::byte>(generator() & mask);
}

HostArray invent(const TensorInfo& input, const std::vector<int64_t>& shape,
                 Session::Missing missing, std::mt19937& generator) {
  if (input.dtype.bits == 0) {  // FERRULE_ANY_DTYPE
    throw Error(fmt::format("input '{0}' has no declared type; give it with --input {0}=FILE.npy",
                            input.name));
  }
  const formats::TensorType type{input.dtype, shape};
  type.verify(fmt::format("input '{}'", input.name));
  // Integers stay zero, which is a valid index into anything.
  std::vector<std::byte> data(type.bytes());
  if (input.dtype.code == kDLFloat && input.dtype.bits == 32) fill_randomly<float>(data, generator);
  if (input.dtype.code == kDLFloat && input.dtype.bits == 64)
    fill_randomly<double>(data, generator);
  if (missing == Session::Missing::Vary) fill_variously(data, input.dtype, generator);
  return {.dtype = input.dtype, .shape = shape, .data = std::move(data)};
}

/// Elements that their file does not name are taken to have the input's type.
DLTensor typed_view(const HostArray& array, const TensorInfo& input) {
  DLTensor tensor = array.view();
  if (tensor.dtype.code != kUnnamedType) return tensor;
  if (!is_unnamed_in_npy(input.dtype) || (input.dtype.bits + 7) / 8 != tensor.dtype.bits / 8) {
    throw Error(fmt::format("input '{}' takes {}, but its file holds raw elements of {} bits",
                            input.name, ferrule_dtype_name(input.dtype), tensor.dtype.bits));
  }
  tensor.dtype = input.dtype;
  return tensor;
}

}  // namespace

LoadOptions options_of(const ModelArguments& arguments) {
  return {arguments.threads, arguments.max_call_depth, arguments.max_memory_bytes,
          arguments.max_steps};
}

bool is_firmware(const ModelArguments& arguments) {
  const FileKind kind = identify(arguments.path);
  return kind == FileKind::Firmware ||
         (kind == FileKind::Source && is_firmware_target(arguments.target.name));
}

void flatten(const std::string& name, FerruleContainer container, Tensor value,
             std::vector<NamedTensor>& tensors) {
  if (container == FERRULE_TENSOR) return tensors.push_back({name, std::move(value)});
  std::vector<Tensor> items = std::move(value).items();
  for (size_t i = 0; i < items.size(); ++i) {
    flatten(container == FERRULE_SEQUENCE ? fmt::format("{}/{}", name, i) : name,
            container == FERRULE_OPTIONAL_SEQUENCE ? FERRULE_SEQUENCE : FERRULE_TENSOR,
            std::move(items[i]), tensors);
  }
}

Session::Session(const ModelArguments& arguments, Missing missing)
    : runnable_(open(arguments, missing)) {
  if (missing != Missing::Refuse) invent_inputs(missing);
  for (const TensorInfo& input : inputs_of(runnable_)) views_[input.name] = view_of(input);
}

Session::Runnable Session::load(const ModelArguments& arguments, FileKind kind) {
  const LoadOptions options = options_of(arguments);
  if (kind == FileKind::Description)
    return Kernel::load_bytes(compile_description(arguments.path, arguments.target, {}).library,
                              options);
  if (kind == FileKind::Firmware) return Firmware(find_manifest(arguments.path));
  if (formats::holds_kernel(arguments.path)) return Kernel::load(arguments.path, options);
  return Model::load(arguments.path, options);
}

Session::Runnable Session::open(const ModelArguments& arguments, Missing missing) {
  const FileKind kind = identify(arguments.path);
  if (arguments.threads > 1 && is_firmware(arguments))
    throw Error(fmt::format("--threads {}: firmware runs on one thread", arguments.threads));
  if (kind == FileKind::Source) return open_source(arguments);
  if (kind == FileKind::Executable || kind == FileKind::Graph || kind == FileKind::Params) {
    throw Error(fmt::format("{} is {}, not a model; for TVM's files, give their folder",
                            arguments.path, name_of(kind)));
  }
  if (!arguments.shapes.empty() && missing == Missing::Refuse) {
    throw Error(fmt::format("--shape applies to source models, and {} is {}", arguments.path,
                            kind == FileKind::Description ? name_of(kind) : "compiled"));
  }
  if (kind != FileKind::Description && arguments.target.ram_limit)
    throw Error(fmt::format("--ram-limit applies to sources, and {} is compiled", arguments.path));
  if (kind != FileKind::Description && arguments.target != TargetArguments()) {
    throw Error(
        fmt::format("--target, --place and --tensor-cores apply to sources, and {} is compiled",
                    arguments.path));
  }
  shapes_ = parse_shapes(arguments.shapes);
  Runnable runnable = load(arguments, kind);
  const std::vector<std::string> names = names_of(inputs_of(runnable));
  read_inputs(arguments.inputs, names);
  for (const auto& [name, shape] : shapes_) {
    if (std::ranges::count(names, name) == 0) {
      throw Error(fmt::format("--shape: the model has no input '{}'", name));
    }
    if (arrays_.contains(name)) {
      throw Error(fmt::format("input '{}' has both --input and --shape", name));
    }
  }
  return runnable;
}

Session::Runnable Session::open_source(const ModelArguments& arguments) {
  CompileOptions options{.shapes = parse_shapes(arguments.shapes)};
  const SourceDescription source = read_source(arguments.path);
  read_inputs(arguments.inputs, names_of(source.inputs));
  for (const SourceTensor& input : source.inputs) {
    // A shape that is not declared at all looks like a scalar's.
    // TFLite's batch may be open though it has an extent.
    const bool fixed = !input.shape.empty() && std::ranges::all_of(input.shape, is_number) &&
                       source.format != "TFLite";
    const bool is_tensor = formats::parse_dtype(input.dtype).has_value();
    const auto given = arrays_.find(input.name);
    if (is_tensor && !fixed && given != arrays_.end()) {
      options.shapes.emplace(input.name, given->second.front().shape);
    }
  }
  source_shapes_ = options.shapes;
  if (is_firmware_target(arguments.target.name)) options.format = Format::C;
  const CompiledModel compiled = compile_source(arguments.path, arguments.target, options);
  if (compiled.format != Format::C)
    return Model::load_bytes(compiled.library, options_of(arguments));
  const TemporaryFolder scratch;
  save(compiled, scratch.path() / "model");
  return Firmware(find_manifest(scratch.path() / "model"));
}

void Session::read_inputs(const std::vector<std::string>& values,
                          const std::vector<std::string>& names) {
  for (const std::string& value : values) {
    if (names.empty()) throw Error(fmt::format("--input {}: the model takes no inputs", value));
    const std::optional<std::string> name = leading_name(value, names);
    if (!name) {
      throw Error(fmt::format("--input {}: expected NAME=FILE, where NAME is '{}'", value,
                              fmt::join(names, "' or '")));
    }
    arrays_[*name].push_back(read_npy(files_.emplace_back(value.substr(name->size() + 1))));
  }
}

void Session::invent_inputs(Missing missing) {
  const std::vector<TensorInfo> signature = inputs_of(runnable_);
  Sizes sizes;
  for (const TensorInfo& input : signature) {
    if (arrays_.contains(input.name)) learn_sizes(input, arrays_[input.name].front().shape, sizes);
    if (shapes_.contains(input.name)) learn_sizes(input, shapes_[input.name], sizes);
  }
  std::mt19937 generator;
  for (const TensorInfo& input : signature) {
    if (shapes_.contains(input.name)) {
      arrays_[input.name].push_back(invent(input, shapes_[input.name], missing, generator));
    } else if (!arrays_.contains(input.name) && input.container == FERRULE_TENSOR) {
      arrays_[input.name].push_back(invent(input, resolve_shape(input, sizes), missing, generator));
    }
  }
}

DLTensor Session::view_of(const TensorInfo& input) {
  std::vector<DLTensor> tensors;
  for (const HostArray& array : arrays_[input.name]) tensors.push_back(typed_view(array, input));
  const bool takes_many =
      input.container == FERRULE_SEQUENCE || input.container == FERRULE_OPTIONAL_SEQUENCE;
  if (tensors.size() > 1 && !takes_many) {
    throw Error(fmt::format("--input is given twice for '{}'", input.name));
  }
  if (input.container == FERRULE_TENSOR) {
    if (!tensors.empty()) return tensors.front();
    throw Error(
        fmt::format("input '{0}' is missing; give it with --input {0}=FILE.npy", input.name));
  }
  if (input.container == FERRULE_OPTIONAL_SEQUENCE && !tensors.empty()) {
    tensors = {lists_.emplace_back(tensors).view()};
  }
  return lists_.emplace_back(tensors).view();
}

}  // namespace ferrule::cli
