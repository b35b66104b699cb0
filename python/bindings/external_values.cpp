#include "python/bindings/external_values.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/formats/tensor_type.hpp"

namespace ferrule::python {
namespace {

nb::object numpy(const char* name) { return nb::module_::import_("numpy").attr(name); }

bool is_number(nb::handle value, const char* kind) {
  return nb::isinstance(value, nb::module_::import_("numbers").attr(kind));
}

/// Overloads that can call one another whatever their order.
struct ToPython {
  nb::object operator()(std::monostate /*nothing*/) const { return nb::none(); }
  nb::object operator()(int64_t value) const { return nb::int_(value); }
  nb::object operator()(double value) const { return nb::float_(value); }
  nb::object operator()(float value) const { return nb::float_(value); }
  nb::object operator()(const std::string& value) const { return from_text(value); }

  template <class... Kinds>
  nb::object operator()(const std::variant<Kinds...>& value) const {
    return std::visit(*this, value);
  }

  template <class T>
  nb::object operator()(const std::optional<T>& value) const {
    return value ? (*this)(*value) : nb::none();
  }

  template <class T>
  nb::object operator()(const std::vector<T>& items) const {
    nb::list list;
    for (const T& item : items) list.append((*this)(item));
    return nb::tuple(list);
  }

  nb::object operator()(const external::Data& data) const {
    using Owner = std::shared_ptr<const void>;
    const nb::capsule owner(new Owner(data.owner),
                            [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
    return nb::ndarray<nb::numpy, const uint8_t>(
               reinterpret_cast<const uint8_t*>(data.bytes.data()), {data.bytes.size()}, owner)
        .cast();
  }

  nb::object operator()(const external::Tensor& tensor) const {
    const std::string& name = tensor.type.dtype;
    const std::optional<DLDataType> known = formats::parse_dtype(name);
    const nb::object dtype = known ? numpy_dtype(*known) : numpy("dtype")("void");
    const nb::object shape = (*this)(tensor.type.shape);
    nb::object data = (*this)(tensor.data);
    if (tensor.data) data = data.attr("view")(dtype).attr("reshape")(shape);
    return external_attribute("Tensor")(from_text(tensor.name), dtype, shape, data);
  }

  nb::object operator()(const external::Node& node) const {
    nb::dict attributes;
    for (const auto& [name, value] : node.attributes) {
      const nb::object converted = (*this)(value);
      attributes[from_text(name)] = std::holds_alternative<external::Tensor>(value)
                                        ? nb::object(converted.attr("data"))
                                        : converted;
    }
    return external_attribute("Node")(from_text(node.name), from_text(node.domain),
                                      from_text(node.op_type), node.opset, attributes,
                                      (*this)(node.inputs), (*this)(node.outputs));
  }
};

std::vector<std::byte> to_bytes(nb::handle value, std::string_view what) {
  if (PyObject_CheckBuffer(value.ptr()) == 0) wrong_type(value, what, "bytes");
  const nb::bytes bytes(value);
  const auto* first = static_cast<const std::byte*>(bytes.data());
  return {first, first + bytes.size()};
}

std::string to_dtype_name(nb::handle value) {
  try {
    if (!value.is_none()) return to_text(numpy("dtype")(value).attr("name"), "an element type");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError)) throw;
  }
  throw Error(fmt::format("{} is not a NumPy dtype", nb::repr(value).c_str()));
}

external::Type to_type(nb::handle dtype, nb::handle shape) {
  return {to_dtype_name(dtype), to_list(shape, "a shape", [](nb::handle extent) {
            return nb::isinstance<nb::str>(extent) ? external::Extent(to_text(extent, "an extent"))
                                                   : to_int64(extent, "an extent");
          })};
}

external::Tensor to_constant(nb::handle value, const std::string& name) {
  if (!nb::isinstance(value, nb::make_tuple(numpy("ndarray"), numpy("generic"))))
    wrong_type(value, fmt::format("the constant '{}'", name), "a NumPy array");
  const nb::object array = numpy("asarray")(value, value.attr("dtype").attr("newbyteorder")("="));
  return {name, to_type(array.attr("dtype"), array.attr("shape")),
          external::Data::of(to_bytes(array.attr("tobytes")(), name))};
}

external::Argument to_argument(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::str>(value)) return to_text(value, "an argument");
  if (is_number(value, "Integral")) return to_int64(nb::int_(value), "an argument");
  if (is_number(value, "Real")) return static_cast<double>(nb::float_(value));
  if (nb::isinstance(value, external_attribute("Tensor")))
    return external::TensorName{to_text(value.attr("name"), "a tensor's name")};
  wrong_type(value, "an argument", "a Tensor, a number, a string or None");
}

external::Convention to_convention(nb::handle value) {
  const std::string name = to_text(value, "convention");
  if (name == "plain") return external::Convention::Plain;
  if (name == "packed") return external::Convention::Packed;
  throw Error(fmt::format("convention must be 'plain' or 'packed', not '{}'", name));
}

}  // namespace

nb::object external_attribute(const char* name) {
  return nb::module_::import_("ferrule.external").attr(name);
}

nb::object to_python(const external::Node& node) { return ToPython()(node); }

nb::object to_python(const external::Region& region) {
  const ToPython convert;
  return external_attribute("Region")(convert(region.symbol), convert(region.target),
                                      convert(region.nodes), convert(region.inputs),
                                      convert(region.constants), convert(region.outputs),
                                      convert(region.sizes), convert(region.claims));
}

external::Code to_code(nb::handle value) {
  if (!nb::isinstance(value, external_attribute("Code")))
    wrong_type(value, "what generate returns", "a Code");
  external::Code code;
  code.unit = to_unit(value.attr("source"), value.attr("object"));
  if (const nb::object constants = value.attr("constants"); !constants.is_none()) {
    code.constants.emplace();
    for (const auto& [name, array] : to_items(constants, "constants"))
      code.constants->push_back(to_constant(array, name));
  }
  if (const nb::object function = value.attr("function"); !function.is_none())
    code.function = to_text(function, "function");
  code.convention = to_convention(value.attr("convention"));
  if (const nb::object arguments = value.attr("arguments"); !arguments.is_none())
    code.arguments = to_list(arguments, "arguments", to_argument);
  code.flops = to_count(value.attr("flops"), "flops");
  code.workspace_bytes = to_count(value.attr("workspace_bytes"), "workspace_bytes");
  return code;
}

std::vector<external::Type> to_types(nb::handle value) {
  return to_list(value, "what output_types returns", [](nb::handle item) {
    if (nb::isinstance(item, external_attribute("Tensor")))
      return to_type(item.attr("dtype"), item.attr("shape"));
    if (!is_list_or_tuple(item) || nb::len(item) != 2)
      wrong_type(item, "an output's type", "a Tensor, or a pair of a dtype and a shape");
    return to_type(item[0], item[1]);
  });
}

external::Attribute to_attribute(nb::handle value, const std::string& name) {
  const std::string what = fmt::format("the default of '{}'", name);
  const auto to_integer = [&](nb::handle item) { return to_int64(nb::int_(item), what); };
  const auto is_integer = [](nb::handle item) { return is_number(item, "Integral"); };
  const auto to_real = [&](nb::handle item) {
    if (!is_number(item, "Real"))
      wrong_type(item, what, "a number, a string, a list of numbers, an array or None");
    return static_cast<double>(nb::float_(item));
  };
  if (value.is_none()) return {};
  if (nb::isinstance<nb::str>(value)) return to_text(value, what);
  if (nb::isinstance(value, numpy("ndarray"))) return to_constant(value, name);
  if (is_integer(value)) return to_integer(value);
  if (!is_list_or_tuple(value)) return to_real(value);
  if (std::ranges::count(to_list(value, what, is_integer), false) == 0)
    return to_list(value, what, to_integer);
  return to_list(value, what, [&](nb::handle item) { return static_cast<float>(to_real(item)); });
}

external::Unit to_unit(nb::handle source, nb::handle object) {
  external::Unit unit;
  if (!source.is_none()) unit.source = to_text(source, "source");
  if (!object.is_none()) unit.object = to_bytes(object, "an object");
  return unit;
}

uint64_t to_count(nb::handle value, std::string_view what) {
  const int64_t count = to_int64(value, what);
  if (count < 0) throw Error(fmt::format("{} must not be negative, but is {}", what, count));
  return count;
}

std::vector<std::pair<std::string, nb::object>> to_items(nb::handle value, std::string_view what) {
  if (!is_mapping(value)) wrong_type(value, what, "a dict by name");
  std::vector<std::pair<std::string, nb::object>> items;
  for (const nb::handle item : nb::borrow<nb::mapping>(value).items())
    items.emplace_back(to_text(item[0], fmt::format("a name in {}", what)), item[1]);
  return items;
}

}  // namespace ferrule::python
