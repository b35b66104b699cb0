// Runs a model's bytecode: the user's values go to `main`, and its results come back as theirs.
// A model with caches runs `step` instead, as docs/formats.md gives it.
#pragma once

#include "runtime/core/executor.hpp"
#include "runtime/core/library.hpp"
#include "runtime/formats/model_files.hpp"
#include "runtime/model/options.hpp"
#include "runtime/vm/machine.hpp"

namespace ferrule::runtime {

class BytecodeExecutor final : public Executor {
 public:
  /// The first three must outlive the executor.
  BytecodeExecutor(const formats::Executable& executable, const formats::Metadata& metadata,
                   const Library& library, const Options& options);

  const Signature& signature() const override { return signature_; }
  int threads() const override { return machine_.threads(); }
  uint64_t max_memory_bytes() const override { return machine_.limits().max_memory_bytes; }
  void run(Binding& binding, Profile* profile) const override;

 private:
  vm::Value to_argument(const DLTensor& value, const Port& port) const;
  std::vector<vm::Value> to_arguments(const Binding& binding) const;
  void set_results(vm::Value result, Binding& binding, GpuQueue* queue) const;
  vm::Value invoke(std::span<vm::Value> arguments, Profile* profile, GpuQueue* queue) const;
  std::string explain(const vm::Fault& fault) const;
  FerruleProfileEvent to_event(const vm::KernelCall& call) const;

  const formats::Executable& executable_;
  const formats::Metadata& metadata_;
  vm::Machine machine_;
  Signature signature_;
  size_t main_;
  vm::Observer observer_;
};

}  // namespace ferrule::runtime
