#include "runtime/formats/note.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "runtime/formats/cpu.hpp"

namespace ferrule::formats {
namespace {

using Bytes = std::span<const std::byte>;

/// The note follows the program headers, so it is always within this many bytes of the start.
constexpr size_t kSearchedBytes = 1024;

[[gnu::format(printf, 2, 3)]] Complaint extend(Complaint complaint, const char* format, ...) {
  if (!complaint) complaint.emplace();
  const size_t used = std::strlen(complaint->data());
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(complaint->data() + used, complaint->size() - used, format, arguments);
  va_end(arguments);
  return complaint;
}

bool holds(Bytes file, uint64_t offset, uint64_t size) {
  return offset <= file.size() && size <= file.size() - offset;
}

/// Zeros if the file ends first.
template <class T>
T read_at(Bytes file, uint64_t offset) {
  T value{};
  if (holds(file, offset, sizeof(T))) std::memcpy(&value, &file[offset], sizeof(T));
  return value;
}

/// Empty if the file ends first.
std::string_view take_string(Bytes file, uint64_t& offset) {
  const auto length = read_at<uint64_t>(file, offset);
  if (!holds(file, offset + sizeof(length), length)) return "";
  offset += sizeof(length) + length;
  return {reinterpret_cast<const char*>(file.data()) + offset - length, length};
}

bool any_loaded_segment(Bytes library, const auto& test) {
  const auto elf = read_at<Elf64_Ehdr>(library, 0);
  for (size_t i = 0; i < elf.e_phnum; ++i) {
    const auto segment = read_at<Elf64_Phdr>(library, elf.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_LOAD && test(segment)) return true;
  }
  return false;
}

/// The dynamic loader maps segments without looking at the file's length.
Complaint check_segments(Bytes library) {
  const auto elf = read_at<Elf64_Ehdr>(library, 0);
  const bool has_header = library.size() >= sizeof(elf);
  if (has_header && (elf.e_ident[EI_CLASS] != ELFCLASS64 || elf.e_type != ET_DYN))
    return extend({}, "it is not a 64-bit shared library");
  const auto is_cut = [&](const Elf64_Phdr& segment) {
    return !holds(library, segment.p_offset, segment.p_filesz);
  };
  if (!has_header || !holds(library, elf.e_phoff, elf.e_phnum * sizeof(Elf64_Phdr)) ||
      any_loaded_segment(library, is_cut)) {
    return extend({}, "the file is cut short or damaged: it ends at byte %zu", library.size());
  }
  return {};
}

Complaint name_machine(Complaint complaint, uint16_t machine) {
  if (machine == EM_X86_64) return extend(complaint, "x86-64");
  if (machine == EM_AARCH64) return extend(complaint, "AArch64");
  return extend(complaint, "ELF machine %d", machine);
}

}  // namespace

// It searches for the note's type and owner. Following the program headers instead would take a
// library in which they are damaged for one that has no header to check. For the same reason a near
// match counts, and then fails the checksum.
std::optional<size_t> find_note(Bytes library) {
  const Note blank;
  const Bytes mark = std::as_bytes(std::span(&blank, 1))
                         .subspan(offsetof(Note, type), sizeof(blank.type) + sizeof(blank.owner));
  const Bytes start = library.first(std::min(library.size(), kSearchedBytes));
  for (size_t at = sizeof(Elf64_Ehdr); holds(start, at, mark.size()); ++at) {
    int wrong_bytes = 0;
    for (size_t i = 0; i < mark.size(); ++i) wrong_bytes += start[at + i] != mark[i] ? 1 : 0;
    if (wrong_bytes <= 2) return at - offsetof(Note, type);
  }
  return std::nullopt;
}

uint64_t checksum(Bytes covered, size_t note) {
  const size_t field = note + offsetof(Note, checksum);
  uint64_t hash = 0xCBF29CE484222325;
  for (size_t i = 0; i < covered.size(); ++i) {
    const bool in_field = i - field < sizeof(uint64_t);
    hash = (hash ^ (in_field ? 0 : static_cast<uint64_t>(covered[i]))) * 0x100000001B3;
  }
  return hash;
}

Complaint check_file(Bytes library) {
  if (library.empty()) return extend({}, "the file is empty");
  if (library.size() < SELFMAG || std::memcmp(library.data(), ELFMAG, SELFMAG) != 0)
    return extend({},
                  "it is not a compiled model; `ferrule compile` makes one from a source model");
  const std::optional<size_t> position = find_note(library);
  if (!position) return check_segments(library);
  if (!holds(library, *position, sizeof(Note)))
    return extend({}, "the file is cut short: it ends within its header");

  const auto note = read_at<Note>(library, *position);
  if (note.version > kFormatVersion) {
    return extend({},
                  "it has format version %u, but this Ferrule reads up to version %u; "
                  "upgrade Ferrule, or compile the model again",
                  note.version, kFormatVersion);
  }
  if (library.size() < note.file_bytes) {
    return extend({},
                  "the file is cut short: it has %zu of its %" PRIu64
                  " bytes; copy it again, and do not strip it",
                  library.size(), note.file_bytes);
  }
  if (library.size() > note.file_bytes) {
    return extend({}, "the file is damaged: it has %zu bytes, but was written with %" PRIu64,
                  library.size(), note.file_bytes);
  }
  if (note.weights.offset > library.size() ||
      note.checksum != checksum(library.first(note.weights.offset), *position)) {
    return extend({}, "the file is damaged: its checksum does not match; copy or compile it again");
  }
  return {};
}

Complaint check_cpu(Bytes library) {
  const uint16_t machine = read_at<Elf64_Ehdr>(library, 0).e_machine;
  if (machine != host_machine()) {
    const Complaint start = name_machine(extend({}, "it was compiled for "), machine);
    return name_machine(extend(start, ", but this CPU is "), host_machine());
  }
  const std::optional<size_t> position = find_note(library);
  if (!position) return {};

  uint64_t offset = *position + sizeof(Note);
  const std::string_view target = take_string(library, offset);
  const auto count = read_at<uint64_t>(library, offset);
  offset += sizeof(count);
  Complaint lacking;
  for (size_t i = 0; i < std::min<uint64_t>(count, kSearchedBytes); ++i) {
    const std::string_view feature = take_string(library, offset);
    if (cpu_has(feature)) continue;
    lacking = extend(lacking, "%s%.*s", lacking ? ", " : "", static_cast<int>(feature.size()),
                     feature.data());
  }
  if (!lacking) return {};
  const bool has_more = read_at<Note>(library, *position).has_level_at(offset - *position);
  return extend({},
                "it was compiled for %.*s%s, but this CPU lacks %s; "
                "compile it for a target that this CPU has",
                static_cast<int>(target.size()), target.data(), has_more ? " and above" : "",
                lacking->data());
}

bool is_code(Bytes library, uint64_t address) {
  return any_loaded_segment(library, [&](const Elf64_Phdr& segment) {
    return (segment.p_flags & PF_X) != 0 && address - segment.p_vaddr < segment.p_memsz;
  });
}

}  // namespace ferrule::formats
