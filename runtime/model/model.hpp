// A loaded model: its files, its kernels, and the executor that calls them.
#pragma once

#include <memory>
#include <span>

#include "runtime/core/executor.hpp"
#include "runtime/core/library.hpp"
#include "runtime/core/spares.hpp"
#include "runtime/formats/model_files.hpp"
#include "runtime/model/options.hpp"

namespace ferrule::runtime {

/// Any number of threads may use one model at once.
class Model {
 public:
  Model(formats::ModelFiles files, const Options& options);

  const formats::ModelFiles& files() const { return files_; }
  const Executor& executor() const { return *executor_; }
  const Signature& signature() const { return executor_->signature(); }

  /// Its GPU, or else the host.
  DLDevice device() const {
    return signature().gpu() != nullptr ? signature().gpu()->device() : kHost;
  }

  /// One with nothing bound.
  Spares<Binding>::Loan borrow_binding() const { return bindings_.borrow(signature()); }

  /// Fills `results` with new tensors, which the caller owns.
  void run(const Arguments& inputs, std::span<DLManagedTensor*> results) const;
  void run_into(const Arguments& inputs, std::span<const DLTensor> outputs) const;
  Profile profile(const Arguments& inputs) const;

 private:
  formats::ModelFiles files_;
  Library library_;
  std::unique_ptr<const Executor> executor_;
  mutable Spares<Binding> bindings_;
};

}  // namespace ferrule::runtime
