#include <random>

#include "runtime/formats/disassembly.hpp"
#include "runtime/formats/executable_json.hpp"
#include "runtime/formats/late_bound.hpp"
#include "tests/harness/random.hpp"
#include "tests/vm/programs.hpp"

namespace ferrule::test {
namespace {

namespace fs = std::filesystem;
using formats::read_executable;

std::string saved(const Executable& executable) {
  return std::string(text_of(write_executable(executable)));
}

/// Unlike read_executable's, the result keeps its bytes.
Executable loaded(const std::string& bytes) {
  const auto kept = std::make_shared<std::string>(bytes);
  return read_executable(bytes_of(*kept), kept);
}

std::vector<int64_t> result_of(const Executable& executable) {
  return elements_of(run(executable, {tensor_of({1, 2, 3, 4}), tensor_of({1})}));
}

std::vector<fs::path> fixtures() {
  std::vector<fs::path> folders;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(FERRULE_SHARED_DIR "/tvm", absent)) {
    if (entry.path().filename() == "code.ro") folders.push_back(entry.path().parent_path());
  }
  return folders;
}

TEST(Executable, TvmsFilesSaveToTheSameBytes) {
  if (fixtures().empty()) GTEST_SKIP() << "../shared/tvm is absent";
  for (const fs::path& folder : fixtures()) {
    SCOPED_TRACE(folder);
    const std::string bytes = contents(folder / "code.ro");
    Executable executable = loaded(bytes);
    EXPECT_EQ(saved(executable), bytes);
    if (!fs::exists(folder / "consts.bin")) continue;

    const TemporaryFolder temporary;
    load_late_bound(executable, folder / "consts.bin");
    move_late_bound(executable, temporary / "consts.bin", 128);
    EXPECT_EQ(saved(executable), bytes);
    EXPECT_EQ(fs::file_size(temporary / "consts.bin"), fs::file_size(folder / "consts.bin"));
  }
}

TEST(Executable, EveryLayoutComesBackAsItWas) {
  const std::vector<std::pair<std::string, Executable::Layout>> layouts{
      {"0.9.dev0", {false, false, false}},  {"0.11.1", {false, false, false}},
      {"0.14.dev0", {false, false, false}}, {"0.14.dev0", {true, false, false}},
      {"0.14.dev0", {true, true, true}},    {"0.19.0", {true, true, true}}};
  for (const auto& [version, layout] : layouts) {
    Executable executable = every_opcode();
    executable.version = version;
    executable.layout = layout;
    executable.code_order = {1, 0};
    executable.kernels[2].is_listed = true;
    const std::string bytes = saved(executable);
    EXPECT_EQ(saved(loaded(bytes)), bytes);
    EXPECT_EQ(saved(loaded(bytes + "ignored")), bytes);
    EXPECT_EQ(saved(read_executable(formats::wrap_executable(bytes_of(bytes)))), bytes);
    EXPECT_EQ(disassemble(loaded(bytes)), disassemble(every_opcode()));
    EXPECT_THAT(result_of(loaded(bytes)), ElementsAre(22, 44, 66, 88));
  }
}

TEST(Executable, SaysThatAFileIsCutDamagedOrUnknown) {
  const std::string bytes = saved(every_opcode());
  const std::string wrapped(text_of(formats::wrap_executable(bytes_of(bytes))));
  for (const std::string& file : {bytes, wrapped}) {
    for (size_t size = 1; size < file.size(); size += size < 400 ? 1 : 13) {
      EXPECT_REFUSED(loaded(file.substr(0, size)), "cut short");
    }
  }
  EXPECT_REFUSED(loaded(""), "empty");
  EXPECT_REFUSED(loaded("something else altogether"), "not a VM executable");
  EXPECT_REFUSED(loaded(bytes.substr(0, bytes.size() - 1) + "x"),
                 "of function 'main' does not match its hash");
  for (const char* version : {"0.8.0", "0.20.0", "1.14.0", "0.14", "0.14.x", "0.14.0x", ""}) {
    Executable executable = every_opcode();
    executable.version = version;
    EXPECT_REFUSED(loaded(saved(executable)), text("unknown version \"", version, "\""));
  }
}

TEST(Verifier, ChecksEveryKindOfField) {
  struct Case {
    Opcode opcode;
    std::vector<int64_t> fields;
    std::string message;
  };
  const std::vector<Case> cases{
      {Opcode::Move,
       {0, 2},
       "function 'main', instruction 0 (move): it uses register 2, but the function has 2"},
      {Opcode::Move, {-1, 0}, "register -1"},
      {Opcode::Move, {0}, "it has 1 field, but needs 2"},
      {Opcode::Fatal, {0}, "it has 1 field, but needs 0"},
      {Opcode::Invoke, {1, 0, 0}, "it uses function 1"},
      {Opcode::Invoke, {0, 1, 0, 0}, "it passes 1 value to 'main', which takes 2"},
      {Opcode::Invoke, {0, 2, 0, 0}, "it counts 2 operands, but has 1"},
      {Opcode::Invoke, {0, 2, 0, 0, 9}, "register 9"},
      {Opcode::AllocClosure, {0, 3, 0, 0, 0, 0}, "it passes 3 values"},
      {Opcode::InvokePacked, {4, 0, 0}, "it uses kernel 4"},
      {Opcode::InvokePacked, {0, 1, 2, 0}, "its number of outputs is 2"},
      {Opcode::LoadConst, {1, 0, 0}, "it uses constant 1"},
      {Opcode::LoadConst, {0, 1, 0}, "it uses device 1"},
      {Opcode::Goto, {2}, "it jumps by 2, out of the function's 2 instructions"},
      {Opcode::Goto, {INT64_MIN}, "out of the function"},
      {Opcode::If, {0, 1, 1, 0}, "it jumps to itself"},
      {Opcode::GetField, {0, -1, 0}, "its field index is -1"},
      {Opcode::AllocADT, {1L << 31, 0, 0}, "its tag is 2147483648"},
      {Opcode::AllocTensor, {0, 0, 2, 33, 1, 0, 0}, "unknown element type"},
      {Opcode::AllocTensor, {0, 0, 2, 32 + 256, 1, 0, 0}, "its number of bits"},
      {Opcode::AllocTensor, {0, 0, 2, 32, 1, 1, 0, -1}, "negative dimension"},
      {Opcode::AllocStorage, {5, 64, 2, 32, 1, 0, 0, 0}, "register 5"},
      {Opcode::AllocStorage, {0, 48, 2, 32, 1, 0, 0, 0}, "not a power of two"},
      {Opcode::AllocStorage, {5, 64, 2, 32, 1, 0, 2, 0, 1L << 32, 1L << 32}, "over the limit"},
  };
  Executable valid = program_of({"a", "b"}, [](Assembler&) { return 0; });
  valid.constants = {constant_of({1})};
  const auto error_after =
      [&](const std::function<void(Executable&, Executable::Function&)>& change) {
        Executable executable = valid;
        change(executable, executable.functions[0]);
        return error_of([&] { loaded(saved(executable)); });
      };
  for (const Case& it : cases) {
    EXPECT_THAT(error_after([&](auto&, auto& main) {
                  main.code.insert(main.code.begin(), {it.opcode, it.fields});
                }),
                HasSubstr(it.message));
  }
  EXPECT_THAT(error_after([](auto&, auto& main) { main.code.push_back({Opcode::Move, {0, 0}}); }),
              HasSubstr("run off its end"));
  EXPECT_THAT(error_after([](auto&, auto& main) { main.code.clear(); }),
              HasSubstr("run off its end"));
  EXPECT_THAT(error_after([](auto&, auto& main) { main.registers = 1; }),
              HasSubstr("number of registers is 1"));
  EXPECT_THAT(error_after([](auto&, auto& main) { main.registers = 1 << 30; }),
              HasSubstr("from 2 to 16777216"));
  EXPECT_THAT(error_after([](auto&, auto& main) { main.parameter_devices = {0}; }),
              HasSubstr("devices for 1"));
  EXPECT_THAT(error_after([](auto& all, auto&) { all.host_device = -1; }),
              HasSubstr("the host: it uses device -1"));
  EXPECT_THAT(error_after([](auto& all, auto&) { all.constants[0].device = 1; }),
              HasSubstr("constant 0: it uses device 1"));
}

TEST(LateBound, ConstantsMoveOutAndBack) {
  const TemporaryFolder folder;
  Executable moved = every_opcode();
  move_late_bound(moved, folder / "consts.bin", 32);
  EXPECT_EQ(list_constants(loaded(saved(moved))),
            "const[0] on device 0: int64 [4], late-bound as const_0\n"
            "const[1] on device 0: int64 [2] = [2, 2]\n");
  EXPECT_REFUSED(move_late_bound(moved, folder / "again.bin", 0), "'const_0' is missing");

  Executable executable = loaded(saved(moved));
  EXPECT_EQ(saved(executable), saved(moved));
  load_late_bound(executable, folder / "consts.bin");
  fs::remove(folder / "consts.bin");
  EXPECT_EQ(saved(executable), saved(every_opcode()));
}

TEST(LateBound, SaysThatAFileIsMissingOrMismatched) {
  const TemporaryFolder folder;
  Executable executable = every_opcode();
  move_late_bound(executable, folder / "consts.bin", 32);
  executable = loaded(saved(executable));
  const auto load =
      [&](const std::vector<std::pair<std::string, Executable::Constant>>& constants) {
        std::vector<formats::Param> params;
        for (const auto& [name, constant] : constants)
          params.push_back({name, constant.type, constant.data});
        write_file(folder / "other.bin", write_params(params));
        load_late_bound(executable, folder / "other.bin");
      };
  const Executable::Constant right = constant_of({10, 20, 30, 40});
  EXPECT_REFUSED(load_late_bound(executable, folder / "absent.bin"), "absent.bin");
  EXPECT_REFUSED(load({}), "do not match the executable: 'const_0' is missing");
  EXPECT_REFUSED(load({{"const_0", right}, {"const_1", right}}), "does not ask for 'const_1'");
  EXPECT_REFUSED(load({{"const_0", constant_of({1})}}), "is int64 [1], but should be int64 [4]");
  EXPECT_REFUSED(load({{"const_0", constant_of({10, 20, 30, 41})}}), "is from another model");
  fs::resize_file(folder / "consts.bin", 100);
  EXPECT_REFUSED(load_late_bound(executable, folder / "consts.bin"), "cut short");
  load({{"const_0", right}});
  EXPECT_THAT(result_of(executable), ElementsAre(22, 44, 66, 88));
}

TEST(Disassembly, ShowsEveryOpcode) {
  EXPECT_EQ(disassemble(every_opcode()), R"(function 0: @plus(held, passed), 10 registers
   0  $2 = shape_of $0
   1  $3 = load_consti 8
   2  $4 = alloc_storage $3, int64, align 64 on device 0
   3  $5 = load_consti 0
   4  $6 = alloc_tensor $4 + $5, int64 []
   5  invoke_packed bytes($2) -> ($6)
   6  $7 = alloc_storage $6, int64, align 64 on device 0
   7  $8 = load_consti 0
   8  $9 = alloc_tensor_reg $7 + $8, int64 $2
   9  invoke_packed add($0, $1) -> ($9)
  10  ret $9

function 1: @main(x, n), 19 registers
   0  $2 = load_const const[0] (int64 [4] = [10, 20, 30, 40]) on device 0
   1  $3 = alloc_closure @plus($2)
   2  $4 = load_consti 0
   3  if $1 == $4 goto 14 else 4
   4  $5 = invoke_closure $3($0)
   5  $0 = move $5
   6  $6 = load_consti -1
   7  $7 = load_consti 8
   8  $8 = alloc_storage $7, int64, align 64 on device 0
   9  $9 = load_consti 0
  10  $10 = alloc_tensor $8 + $9, int64 [1]
  11  invoke_packed add($1, $6) -> ($10)
  12  $1 = move $10
  13  goto 2
  14  kill_register $3
  15  $11 = invoke @plus($0, $0)
  16  $12 = alloc_data tag -7 ($11)
  17  $13 = load_consti -7
  18  $14 = get_tag $12
  19  if $14 == $13 goto 21 else 20
  20  fatal
  21  $15 = load_const const[1] (int64 [2] = [2, 2]) on device 0
  22  $16 = get_field $12[0]
  23  $17 = reshape_tensor $16, $15
  24  $18 = device_copy $17 from device 0 to device 1
  25  ret $18
)");
}

int mutation_rounds() { return harness::runs_everything() ? 100'000 : 2'000; }

/// Whether it ran to the end. Anything but a result or an Error fails the test.
bool survives(const std::string& bytes) {
  return error_of([&] {
           const Executable executable = loaded(bytes);
           describe_executable(executable);
           const Machine machine =
               machine_for(executable, {.max_memory_bytes = 1 << 20, .max_steps = 200});
           std::vector arguments{tensor_of({1, 2, 3, 4}), tensor_of({3})};
           const auto main = executable.find_function("main");
           if (main && executable.functions[*main].parameters.size() == 1)
             arguments = {tensor_of({3})};
           run(machine, arguments);
         }) == "no error";
}

TEST(Mutation, OfBytesIsRefusedOrHarmless) {
  std::vector<std::string> files{saved(every_opcode()), saved(sum_by_list())};
  for (const fs::path& folder : fixtures()) files.push_back(contents(folder / "code.ro"));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < mutation_rounds(); ++round) {
    std::string bytes = files[random() % (round % 2 == 0 ? 2 : files.size())];
    for (int edits = 1 + random() % 3; edits > 0; --edits) {
      // The headers are at the start, and no hash guards them.
      bytes[random() % (bytes.size() >> random() % 4)] =
          static_cast<char>(random() >> random() % 32);
    }
    if (!survives(bytes)) ++refused;
  }
  EXPECT_GT(refused, mutation_rounds() / 2);
}

TEST(Mutation, OfInstructionsIsRefusedOrHarmless) {
  const std::vector programs{every_opcode(), sum_by_list(), sum_by_tail_closure(),
                             sum_by_recursion()};
  const std::vector<int64_t> edges{-1, 0, 1, 2, 64, 1L << 31, 1L << 40, INT64_MAX, INT64_MIN};
  std::mt19937 random(2);
  const auto pick = [&](auto& items) -> auto& { return items[random() % items.size()]; };
  int finished = 0;
  for (int round = 0; round < mutation_rounds(); ++round) {
    Executable executable = pick(programs);
    for (int edits = 1 + random() % 2; edits > 0; --edits) {
      Executable::Function& function = pick(executable.functions);
      formats::Instruction& instruction = pick(function.code);
      if (instruction.fields.empty() || random() % 4 == 0) {
        instruction = pick(function.code);
      } else {
        pick(instruction.fields) = random() % 4 == 0 ? pick(edges) : random() % function.registers;
      }
    }
    if (survives(saved(executable))) ++finished;
  }
  EXPECT_GT(finished, mutation_rounds() / 50);
}

}  // namespace
}  // namespace ferrule::test
