#include "emit/library.hpp"

#include <elf.h>

#include <algorithm>
#include <string>

#include "codegen/llvm/link.hpp"
#include "emit/assembly.hpp"
#include "runtime/formats/header.hpp"

namespace ferrule {
namespace {

using formats::align_up;
using formats::Bytes;
using formats::Reader;
using formats::Region;

// The linker sees one empty byte in place of the weights, so neither its memory nor the reach of a
// relocation limits their size. They have the last segment to themselves, and can grow afterwards.
constexpr std::string_view kLinkerScript = R"(SECTIONS {
  . = SIZEOF_HEADERS;
  .note.ferrule : { KEEP(*(.note.ferrule)) }
  .dynsym : { *(.dynsym) }
  .gnu.hash : { *(.gnu.hash) }
  .dynstr : { *(.dynstr) }
  .rela.dyn : { *(.rela.dyn) }
  .rodata : { *(.rodata .rodata.*) }
  .ferrule.metadata : { KEEP(*(.ferrule.metadata)) }
  .ferrule.module : { *(.ferrule.module) }
  . += CONSTANT(MAXPAGESIZE);
  .text : { *(.text .text.*) }
  . += CONSTANT(MAXPAGESIZE);
  .dynamic : { *(.dynamic) }
  .got : { *(.got .got.plt) }
  .data : { *(.data .data.*) }
  .bss : { *(.bss .bss.*) }
  . = ALIGN(CONSTANT(MAXPAGESIZE));
  .ferrule.weights : { *(.ferrule.weights) }
  /DISCARD/ : { *(.comment .eh_frame) }
})";

// The same with what a C or C++ compiler and libc may need: imports, unwinding, constructors and
// thread-local storage. The link fails on any other section.
constexpr std::string_view kExternalLinkerScript = R"(SECTIONS {
  . = SIZEOF_HEADERS;
  .note.ferrule : { KEEP(*(.note.ferrule)) }
  .dynsym : { *(.dynsym) }
  .gnu.version : { *(.gnu.version) }
  .gnu.version_r : { *(.gnu.version_r) }
  .gnu.hash : { *(.gnu.hash) }
  .dynstr : { *(.dynstr) }
  .rela.dyn : { *(.rela.dyn) }
  .rela.plt : { *(.rela.plt) }
  .rodata : { *(.rodata .rodata.*) }
  .gcc_except_table : { *(.gcc_except_table .gcc_except_table.*) }
  .eh_frame_hdr : { *(.eh_frame_hdr) }
  .eh_frame : { *(.eh_frame) }
  .ferrule.metadata : { KEEP(*(.ferrule.metadata)) }
  .ferrule.module : { *(.ferrule.module) }
  . += CONSTANT(MAXPAGESIZE);
  .text : { *(.text .text.*) }
  .plt : { *(.plt .iplt) }
  . += CONSTANT(MAXPAGESIZE);
  .tdata : { *(.tdata .tdata.*) }
  .tbss : { *(.tbss .tbss.*) }
  .init_array : { KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*))) KEEP(*(.init_array)) }
  .fini_array : { KEEP(*(SORT_BY_INIT_PRIORITY(.fini_array.*))) KEEP(*(.fini_array)) }
  .dynamic : { *(.dynamic) }
  .got : { *(.got) }
  .got.plt : { *(.got.plt) }
  .data : { *(.data .data.* .tm_clone_table) }
  .bss : { *(.bss .bss.* COMMON) }
  . = ALIGN(CONSTANT(MAXPAGESIZE));
  .ferrule.weights : { *(.ferrule.weights) }
  .shstrtab 0 : { *(.shstrtab) }
  /DISCARD/ : { *(.comment .note.* .sframe .GCC.command.line .gnu.lto_* .gnu.warning*) }
})";

/// The levels' metadata and module blobs, each kind one after another in a section of its own.
struct Descriptions {
  std::vector<std::byte> metadata;
  std::vector<std::byte> module_blobs;
};

/// The result is relative to the section.
Region append(std::vector<std::byte>& section, Bytes data) {
  section.resize(align_up(section.size(), sizeof(uint64_t)));
  const Region region{section.size(), data.size()};
  section.insert(section.end(), data.begin(), data.end());
  return region;
}

std::string data_assembly(const LibraryContents& contents, const formats::Header& header,
                          const Descriptions& descriptions, Architecture architecture) {
  std::string source = ".section .note.ferrule, \"a\", %note\n.p2align 2\n";
  source += data_directive(write_header(header));
  source += ".section .ferrule.metadata, \"a\"\n" + data_directive(descriptions.metadata);
  if (!descriptions.module_blobs.empty()) {
    source += ".section .ferrule.module, \"a\"\n.p2align 3\n.globl __tvm_dev_mblob\n";
    source += ".type __tvm_dev_mblob, %object\n__tvm_dev_mblob:\n" +
              data_directive(descriptions.module_blobs);
  }
  if (contents.external) source += forwarding_assembly(*contents.external, architecture);
  if (contents.weights.size() == 0) return source;
  for (const LibraryContents::Level& level : contents.levels) {
    std::string symbol(kLookupName);
    if (&level != &contents.levels.front()) symbol += formats::level_suffix(level.target.name);
    source +=
        lookup_function(symbol, level.weight_offsets, level.first_weight_storage_id, architecture);
  }
  return source + ".section .ferrule.weights, \"a\", %nobits\n.Lweights:\n.zero 1\n";
}

struct Section {
  Elf64_Shdr header;
  size_t position;  ///< Of the header, in the file.

  Region region() const { return {header.sh_offset, header.sh_size}; }
};

Section find_section(Bytes library, std::string_view name) {
  const auto elf = Reader(library).read<Elf64_Ehdr>();
  const auto section_at = [&](size_t index) {
    const size_t position = elf.e_shoff + index * sizeof(Elf64_Shdr);
    return Section{Reader(library, position).read<Elf64_Shdr>(), position};
  };
  const char* names = text_of(section_at(elf.e_shstrndx).region().of(library)).data();
  for (size_t index = 0; index < elf.e_shnum; ++index) {
    const Section section = section_at(index);
    if (name == names + section.header.sh_name) return section;
  }
  bug("the linked library has no section {}", name);
}

/// Puts the weights at the end of the file, and makes their section and their segment cover them.
Region append_weights(std::vector<std::byte>& library, const WeightSection& weights,
                      WeightUse use) {
  Section section = find_section(library, ".ferrule.weights");
  std::vector<Elf64_Phdr> segments = formats::read_segments(library);
  const auto segment =
      std::ranges::find(segments.rbegin(), segments.rend(), PT_LOAD, &Elf64_Phdr::p_type);
  FERRULE_ASSERT(segment->p_vaddr == section.header.sh_addr && segment->p_memsz == 1);

  Region region{align_up(library.size(), segment->p_align)};
  library.resize(region.offset);
  weights.append_to(library, use);
  region.size = library.size() - region.offset;

  section.header.sh_type = SHT_PROGBITS;
  section.header.sh_offset = segment->p_offset = region.offset;
  section.header.sh_size = segment->p_filesz = segment->p_memsz = region.size;
  formats::overwrite(library, section.position, section.header);
  const size_t index = &*segment - segments.data();
  formats::overwrite(
      library, Reader(library).read<Elf64_Ehdr>().e_phoff + index * sizeof(Elf64_Phdr), *segment);
  return region;
}

/// The hash table is written anew with a single bucket, so the symbols can keep their order.
void rename_symbol(std::vector<std::byte>& library, std::string_view from, std::string_view to) {
  FERRULE_ASSERT(from.size() == to.size());
  const Region symbols = find_section(library, ".dynsym").region();
  const Region table = find_section(library, ".gnu.hash").region();
  char* names = reinterpret_cast<char*>(&library[find_section(library, ".dynstr").region().offset]);
  const auto first = Reader(library, table.offset + sizeof(uint32_t)).read<uint32_t>();

  // The counts of buckets, unhashed symbols and filter words, and the filter's shift. Then a filter
  // that passes everything, the bucket, and each symbol's hash, whose low bit ends the chain.
  std::vector<uint32_t> words{1, first, 1, 0, UINT32_MAX, UINT32_MAX, first};
  for (size_t at = first * sizeof(Elf64_Sym); at < symbols.size; at += sizeof(Elf64_Sym)) {
    char* name = names + Reader(library, symbols.offset + at).read<Elf64_Sym>().st_name;
    if (name == from) std::ranges::copy(to, name);
    uint32_t hash = 5381;
    for (const unsigned char c : std::string_view(name)) hash = hash * 33 + c;
    words.push_back(hash & ~1U);
  }
  words.back() |= 1;
  const Bytes bytes = std::as_bytes(std::span(words));
  FERRULE_ASSERT(bytes.size() <= table.size);
  std::ranges::copy(bytes, &library[table.offset]);
}

}  // namespace

std::vector<std::byte> build_library(const LibraryContents& contents, WeightUse use) {
  formats::Header header;
  Descriptions descriptions;
  for (const LibraryContents::Level& level : contents.levels) {
    header.levels.push_back({level.target.name, level.target.features,
                             append(descriptions.metadata, bytes_of(level.metadata)),
                             append(descriptions.module_blobs, level.module_blob)});
  }
  const Architecture architecture = contents.levels.front().target.architecture;
  const std::vector<std::byte> data =
      assemble(data_assembly(contents, header, descriptions, architecture), architecture);
  std::vector<Bytes> objects{data};
  objects.insert(objects.end(), contents.objects.begin(), contents.objects.end());
  std::vector<std::byte> library = link_library(
      objects, contents.external ? kExternalLinkerScript : kLinkerScript, contents.external);
  if (const auto [from, to] = contents.renaming; from != to) rename_symbol(library, from, to);

  for (formats::Level& level : header.levels) {
    level.metadata.offset += find_section(library, ".ferrule.metadata").region().offset;
    if (level.module_blob.size > 0)
      level.module_blob.offset += find_section(library, ".ferrule.module").region().offset;
  }
  header.weights = contents.weights.size() == 0 ? Region{library.size()}
                                                : append_weights(library, contents.weights, use);
  header.file_bytes = library.size();
  seal(library, header);
  return library;
}

}  // namespace ferrule
