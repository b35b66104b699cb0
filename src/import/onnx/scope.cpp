#include "import/onnx/scope.hpp"

#include "import/onnx/census.hpp"

namespace ferrule::onnx {

Scope::Scope(const Model& model) : initializers_(&model.initializers), opset_(model.body.opset) {}

Scope Scope::deeper() const {
  // The survey cannot see a graph that is passed to a function as an attribute.
  if (depth_ == kMaxNesting)
    reject("the model's functions and subgraphs nest more than {} deep", kMaxNesting);
  Scope scope;
  scope.depth_ = depth_ + 1;
  return scope;
}

Scope Scope::for_call(const NodeRecord& call, const Function& function) const {
  Scope scope = deeper();
  scope.attributes_ = attributes_of(call);
  for (const auto& [name, value] : function.defaults) scope.attributes_.emplace(name, &value);
  scope.path_ = path_to(call) + "/";
  scope.opset_ = function.body.opset;
  return scope;
}

Scope Scope::for_subgraph(const GraphRecord& graph) const {
  Scope scope = deeper();
  scope.initializers_ = &graph.initializers;
  scope.outer_ = this;
  scope.attributes_ = attributes_;
  scope.path_ = path_;
  scope.opset_ = opset_;
  return scope;
}

bool Scope::is_initializer(const std::string& name) const {
  return initializers_ != nullptr && initializers_->contains(name);
}

void Scope::bind(std::string_view name, std::optional<Value> value) {
  if (!name.empty() && !values_.emplace(name, value).second)
    reject("the tensor '{}' is defined twice", name);
}

void Scope::define(const std::string& name, Value value) {
  if (is_initializer(name)) reject("the tensor '{}' is defined twice", name);
  bind(name, value);
}

Scope::Definition Scope::find(const std::string& name) const {
  if (name.empty()) return std::nullopt;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->values_.find(name); found != scope->values_.end())
      return found->second;
    if (scope->is_initializer(name)) return scope->initializers_->at(name);
  }
  reject("nothing defines the tensor '{}'", name);
}

BoundAttributes Scope::attributes_of(const NodeRecord& node) const {
  BoundAttributes bound;
  for (const auto& [name, value] : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&value);
    if (reference == nullptr) {
      bound.emplace(name, &value);
    } else if (path_.empty()) {
      reject("the attribute '{}' refers to '{}' outside any function", name, reference->name);
    } else if (attributes_.contains(reference->name)) {
      bound.emplace(name, attributes_.at(reference->name));
    }
  }
  return bound;
}

}  // namespace ferrule::onnx
