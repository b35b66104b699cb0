// A model's distinct kernels, from stages to machine code. Equal kernels are compiled once.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/llvm/codegen.hpp"
#include "driver/dump.hpp"
#include "emit/program.hpp"
#include "ferrule/compiler.hpp"
#include "loops/lower_extern.hpp"
#include "schedule/cpu/schedule.hpp"

namespace ferrule {

/// Writes the listings of a function's code.
void dump_code(const Dump& dump, const std::string& name, const loops::Function& function,
               const llvm_backend::ObjectCode& code);

class KernelSet {
 public:
  /// `suffix` ends each symbol.
  KernelSet(const Target& target, const CompileOptions& options, const Dump& dump,
            std::string suffix = "")
      : target_(&target), options_(&options), dump_(&dump), suffix_(std::move(suffix)) {}

  const Target& target() const { return *target_; }
  /// The same, but without an extension that no generated kernel uses.
  Target needed_target() const;

  /// Returns the kernel's number.
  int add(const Kernel& kernel, bool is_on_gpu = false);
  /// The same for one that is written as loops. `kind` goes into its symbol.
  int add(loops::Function function, std::string kind);
  /// The same for one that passes its arguments on to external code.
  int add(const LoweredExtern& lowered, const ExternalFunction& function);
  /// Schedules and compiles, in parallel, those that were added since the last call.
  void generate();

  /// Of a generated kernel. The body of its function is gone.
  const Schedule& schedule(int number) const { return entries_.at(number).schedule; }
  /// Its loops as text, if the options keep parts and it is not external.
  const std::string& listing(int number) const { return entries_.at(number).listing; }
  const std::vector<Program::Kernel>& descriptions() const { return descriptions_; }
  const std::vector<std::vector<std::byte>>& objects() const { return objects_; }

 private:
  struct Entry {
    std::optional<Kernel> kernel;
    Schedule schedule;
    std::optional<llvm_backend::Callee> callee;
    Program::Kernel description;  ///< With a callee, what its back end says.
    std::string listing;
    bool is_on_gpu = false;
  };

  int add(std::string text, Entry entry);
  void generate(size_t number);

  const Target* target_;
  const CompileOptions* options_;
  const Dump* dump_;
  std::string suffix_;
  std::unordered_map<std::string, int> numbers_;
  std::deque<Entry> entries_;
  std::vector<Program::Kernel> descriptions_;
  std::vector<std::vector<std::byte>> objects_;
};

}  // namespace ferrule
