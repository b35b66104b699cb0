#include "loops/dead_code.hpp"

#include <map>
#include <set>

#include "support/overloaded.hpp"

namespace ferrule::loops {
namespace {

class Liveness {
 public:
  explicit Liveness(const Block& body) {
    collect(body);
    while (!pending_.empty()) {
      const int temp = pending_.back();
      pending_.pop_back();
      if (temps_.insert(temp).second) use(*definitions_.at(temp));
    }
  }

  bool is_touched(int buffer) const { return buffers_.contains(buffer); }

  void sweep(Block& block) const {
    for (Statement& statement : block) {
      if (auto* loop = std::get_if<For>(&statement.kind)) sweep(loop->body);
      if (auto* branch = std::get_if<If>(&statement.kind)) {
        sweep(branch->then);
        sweep(branch->otherwise);
      }
    }
    std::erase_if(block, [&](const Statement& statement) {
      return match(
          statement.kind, [&](const Define& define) { return !temps_.contains(define.result.id); },
          [&](const Assign& assign) { return !registers_.contains(assign.target.id); },
          [](const For& loop) { return loop.body.empty(); },
          [](const If& branch) { return branch.then.empty() && branch.otherwise.empty(); },
          [](const auto&) { return false; });
    });
  }

 private:
  void collect(const Block& block) {
    for (const Statement& statement : block) {
      match(
          statement.kind, [&](const Define& define) { definitions_[define.result.id] = &define; },
          [&](const Assign& assign) { assigned_[assign.target.id].push_back(assign.value.id); },
          [&](const Bind& bind) { pending_.push_back(bind.value.id); },
          [&](const Require& require) { pending_.push_back(require.condition.id); },
          [&](const Store& store) {
            buffers_.insert(store.buffer);
            pending_.push_back(store.value.id);
            if (store.mask) pending_.push_back(store.mask->id);
          },
          [&](const For& loop) { collect(loop.body); },
          [&](const If& branch) {
            collect(branch.then);
            collect(branch.otherwise);
          },
          [](const auto&) {});
    }
  }

  void use(const Define& define) {
    for (const Temp& argument : define.arguments) pending_.push_back(argument.id);
    if (const auto* load = std::get_if<Load>(&define.operation)) buffers_.insert(load->buffer);
    const auto* source = std::get_if<Register>(&define.operation);
    if (source == nullptr || !registers_.insert(source->id).second) return;
    for (const int value : assigned_.at(source->id)) pending_.push_back(value);
  }

  std::map<int, const Define*> definitions_;
  std::map<int, std::vector<int>> assigned_;
  std::vector<int> pending_;
  std::set<int> temps_;
  std::set<int> registers_;
  std::set<int> buffers_;
};

}  // namespace

void remove_dead_code(Function& function) {
  const Liveness liveness(function.body);
  liveness.sweep(function.body);
  for (int buffer = 0; buffer < function.buffers.size(); ++buffer) {
    if (liveness.is_touched(buffer)) continue;
    function.buffers[buffer].scope = Buffer::Scope::Unused;
    function.buffers[buffer].contents.reset();
    std::erase(function.arguments, buffer);
  }
}

}  // namespace ferrule::loops
