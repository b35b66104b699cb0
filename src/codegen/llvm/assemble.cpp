// LLVM's targets, and its assembler.
#include <llvm/MC/MCAsmBackend.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCObjectFileInfo.h>
#include <llvm/MC/MCObjectWriter.h>
#include <llvm/MC/MCParser/MCAsmParser.h>
#include <llvm/MC/MCParser/MCTargetAsmParser.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCStreamer.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

#include <memory>
#include <mutex>
#include <string>

#include "codegen/llvm/link.hpp"
#include "runtime/formats/files.hpp"

namespace ferrule {

Platform platform_of(Architecture architecture) {
  if (architecture == Architecture::X86_64) return {"x86_64-unknown-linux-gnu", "x86-64"};
  if (architecture == Architecture::AArch64) return {"aarch64-unknown-linux-gnu", "generic"};
  return {"thumbv7em-unknown-none-eabihf", "cortex-m4"};
}

void initialize_llvm() {
  // lld registers every target on each run. With all registered here first, it changes nothing.
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
}

std::vector<std::byte> assemble(std::string_view source, Architecture architecture) {
  using std::unique_ptr;
  initialize_llvm();
  const Platform platform = platform_of(architecture);
  const std::string name = platform.triple;
  const llvm::Triple triple(name);
  std::string message;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(name, message);
  if (target == nullptr) bug("{}", message);

  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(source), {});
  const llvm::MCTargetOptions options;
  const unique_ptr<llvm::MCRegisterInfo> registers(target->createMCRegInfo(name));
  const unique_ptr<llvm::MCAsmInfo> syntax(target->createMCAsmInfo(*registers, name, options));
  const unique_ptr<llvm::MCInstrInfo> instructions(target->createMCInstrInfo());
  const unique_ptr<llvm::MCSubtargetInfo> cpu(
      target->createMCSubtargetInfo(name, platform.cpu, ""));
  llvm::MCContext context(triple, syntax.get(), registers.get(), cpu.get(), &sources, &options);
  const unique_ptr<llvm::MCObjectFileInfo> sections(target->createMCObjectFileInfo(context, true));
  context.setObjectFileInfo(sections.get());

  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  unique_ptr<llvm::MCAsmBackend> backend(target->createMCAsmBackend(*cpu, *registers, options));
  unique_ptr<llvm::MCObjectWriter> writer = backend->createObjectWriter(stream);
  unique_ptr<llvm::MCCodeEmitter> emitter(target->createMCCodeEmitter(*instructions, context));
  const unique_ptr<llvm::MCStreamer> streamer(target->createMCObjectStreamer(
      triple, context, std::move(backend), std::move(writer), std::move(emitter), *cpu));
  const unique_ptr<llvm::MCAsmParser> parser(
      llvm::createMCAsmParser(sources, context, *streamer, *syntax));
  const unique_ptr<llvm::MCTargetAsmParser> target_parser(
      target->createMCAsmParser(*cpu, *parser, *instructions, options));
  parser->setTargetParser(*target_parser);
  if (parser->Run(false)) bug("generated assembly does not assemble");

  const std::span<const std::byte> bytes = bytes_of(object.str());
  return {bytes.begin(), bytes.end()};
}

}  // namespace ferrule
