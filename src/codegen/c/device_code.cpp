#include "codegen/c/device_code.hpp"

#include <algorithm>
#include <deque>
#include <functional>

#include "codegen/c/nvrtc.hpp"
#include "codegen/c/statements.hpp"
#include "codegen/identifiers.hpp"
#include "runtime/formats/device_program.hpp"

namespace ferrule::c_backend {
namespace {

using Scope = loops::Buffer::Scope;

/// A symbol may hold any characters of a user's name, and some drivers make file names of entries'.
std::string entry_name(const std::string& symbol, size_t grid) {
  constexpr size_t kMaxLength = 48;
  std::string name = symbol.substr(0, kMaxLength);
  std::ranges::replace_if(name, std::not_fn(is_identifier_part), '_');
  return fmt::format("grid{}_{}", grid, name);
}

class ProgramPrinter {
 public:
  ProgramPrinter(const loops::Function& function, const std::string& symbol) : function_(function) {
    for (int buffer = 0; buffer < function.buffers.size(); ++buffer) {
      if (const std::optional<Array>& contents = function.buffers[buffer].contents) {
        constant_offsets_[buffer] = constants_.size();
        constants_.append(contents->bytes());
        constants_.pad_to(kCacheLineBytes);
      }
    }
    // Any grid's complaint gives every entry two more parameters.
    std::deque<StatementPrinter> bodies;
    for (const loops::Statement& statement : function.body)
      bodies.emplace_back(function, std::get<loops::Grid>(statement.kind), complaints_);
    code_.source = dialect_of(function.device).prelude;
    for (size_t grid = 0; grid < bodies.size(); ++grid) {
      add_entry(names_.emplace_back(entry_name(symbol, grid)),
                std::get<loops::Grid>(function.body[grid].kind).threads(), bodies[grid]);
    }
  }

  DeviceCode finish(const Gpu& gpu) {
    std::vector<CudaCode> compiled;
    for (const int architecture : gpu.architectures)
      compiled.push_back(compile_cuda(code_.source, architecture));
    const std::string text = (compiled.empty() ? code_.source : compiled.front().ptx) + '\0';
    const std::vector<std::byte> constants = constants_.finish();
    formats::DeviceProgram program{
        gpu.type, text, {}, constants, {complaints_.begin(), complaints_.end()}, entries_};
    for (size_t i = 0; i < compiled.size(); ++i)
      program.images.push_back({static_cast<uint32_t>(gpu.architectures[i]), compiled[i].cubin});
    code_.program = write_device_program(program);
    return std::move(code_);
  }

 private:
  void add_entry(const std::string& name, int64_t threads, const StatementPrinter& body) {
    DeviceCode::Launch& launch = code_.launches.emplace_back();
    std::vector<std::string> parameters;
    Source declarations;
    for (const int buffer : body.buffers()) {
      const loops::Buffer& memory = function_.buffers[buffer];
      const std::string type = stored_type_name(memory.type.dtype);
      if (memory.scope == Scope::Block) {
        declarations.line("SHARED_ARRAY({}, {}, {});", type, memory.name,
                          product(memory.type.shape));
        continue;
      }
      const bool is_constant = memory.scope == Scope::Constant;
      declarations.line("GLOBAL {0}* const {1} = (GLOBAL {0}*)({2});", type, memory.name,
                        is_constant ? fmt::format("constants + {}", constant_offsets_.at(buffer))
                                    : fmt::format("ADDRESS({})", memory.name));
      if (is_constant) continue;
      launch.buffers.push_back(buffer);
      parameters.push_back(fmt::format("BUFFER({})", memory.name));
    }
    for (const auto& [dtype, count] : body.exchanges()) {
      declarations.line("SHARED_ARRAY({}, exchange_{}, {});", stored_type_name(dtype),
                        short_name_of(dtype), count);
    }
    for (const Sym& size : body.sizes()) {
      launch.sizes.push_back(size);
      parameters.push_back(IndexPrinter::declaration(size));
    }
    if (constants_.size() > 0) parameters.emplace_back("GLOBAL char* constants");
    if (!complaints_.empty()) parameters.emplace_back("GLOBAL u32* fault, u32 first_complaint");
    code_.source += fmt::format("\nKERNEL({}) {}({}) {{\n{}{}}}\n", threads, name,
                                fmt::join(parameters, ", "), declarations.text(), body.text());
    entries_.push_back({name, static_cast<uint32_t>(threads),
                        static_cast<uint32_t>(launch.buffers.size()),
                        static_cast<uint32_t>(launch.sizes.size())});
  }

  const loops::Function& function_;
  formats::Writer constants_;
  std::map<int, size_t> constant_offsets_;
  std::vector<std::string> complaints_;
  std::deque<std::string> names_;
  std::vector<formats::DeviceProgram::Entry> entries_;
  DeviceCode code_;
};

}  // namespace

DeviceCode generate(const loops::Function& function, const std::string& symbol, const Gpu& gpu) {
  return function.body.empty() ? DeviceCode() : ProgramPrinter(function, symbol).finish(gpu);
}

}  // namespace ferrule::c_backend
