#include "runtime/formats/device_program.hpp"

namespace ferrule::formats {
namespace {

constexpr size_t kImageAlignment = 16;

}  // namespace

std::vector<std::byte> write_device_program(const DeviceProgram& program) {
  Writer out;
  out.write(program.device_type);
  out.string(program.text);
  out.string(text_of(program.constants));
  out.count(program.images.size());
  for (const auto& [architecture, code] : program.images) {
    out.write(architecture);
    out.count(code.size());
    out.pad_to(kImageAlignment);
    out.append(code);
  }
  out.count(program.complaints.size());
  for (const std::string_view complaint : program.complaints) out.string(complaint);
  out.count(program.entries.size());
  for (const DeviceProgram::Entry& entry : program.entries) {
    out.string(entry.name);
    for (const uint32_t field : {entry.threads, entry.buffers, entry.sizes}) out.write(field);
  }
  return out.finish();
}

DeviceProgram read_device_program(Bytes bytes) {
  Reader in(bytes);
  DeviceProgram program{.device_type = in.read<int32_t>(), .text = in.string()};
  program.constants = in.take(in.count(1));
  program.images = std::vector<DeviceProgram::Image>(in.count(sizeof(uint64_t)));
  for (auto& [architecture, code] : program.images) {
    architecture = in.read<uint32_t>();
    const size_t size = in.count(1);
    in.take(align_up(in.position(), kImageAlignment) - in.position());
    code = in.take(size);
  }
  program.complaints = std::vector<std::string_view>(in.count(sizeof(uint64_t)));
  for (std::string_view& complaint : program.complaints) complaint = in.string();
  program.entries = std::vector<DeviceProgram::Entry>(in.count(sizeof(uint64_t)));
  for (DeviceProgram::Entry& entry : program.entries)
    entry = {in.string(), in.read<uint32_t>(), in.read<uint32_t>(), in.read<uint32_t>()};
  return program;
}

}  // namespace ferrule::formats
