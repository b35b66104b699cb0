// Starts an emulated board, reports its faults, and measures a call's instructions and stack. The
// emulator loads the program where it is linked, and clears what has no initial value.
#include <string.h>
#include <unistd.h>

#include "harness.h"

int main(void);
void initialise_monitor_handles(void);  // Connects the C library's files to the emulator's.

extern const volatile uint32_t board_counter;  // The link gives its address.

// Both boards have 512 KiB here, apart from all else.
#define STACK_BOTTOM 0x20000000U
#define STACK_TOP 0x20080000U
#define PAINT 0xC5AC3E17U

#define COPROCESSOR_ACCESS (*(volatile uint32_t*)0xE000ED88)
#define FAULT_STATUS (*(volatile uint32_t*)0xE000ED28)

/// Makes an overflow of the stack a fault. The M55's board has no memory below it, but the M4's
/// ignores writes there, so its protection unit must forbid them.
static void guard_stack(void) {
#if __ARM_ARCH == 7
  *(volatile uint32_t*)0xE000ED9C = (STACK_BOTTOM - (1U << 28)) | 0x10;  // The base of region 0.
  *(volatile uint32_t*)0xE000EDA0 = 27 << 1 | 1;  // It has 2^28 bytes, and no access.
  *(volatile uint32_t*)0xE000ED94 = 5;            // All else stays as it is.
#endif
}

static void reset(void) {
  guard_stack();
  COPROCESSOR_ACCESS |= 0xFU << 20;  // Turns the floating-point and vector units on.
  __asm__ volatile("dsb\n\tisb" ::: "memory");
  initialise_monitor_handles();
  _exit(main());
}

static const char* cause_of_fault(void) {
  const uint32_t status = FAULT_STATUS;
  if (status & (1U << 4 | 1U << 12)) return "an overflow of the stack, which has 512 KiB";
  if (status & 1U << 24) return "an access that is not aligned";
  if (status & 0xFU << 16) return "an instruction that the core cannot execute";
  if (status & 0xFFFFU) return "an access to an address with no memory";
  return "a hard fault";
}

__attribute__((used)) static void report_fault(void) {
  const char* const cause = cause_of_fault();
  write(STDERR_FILENO, cause, strlen(cause));
  _exit(1);
}

/// The stack may be what failed, so this goes back to its top, which starts the table of vectors.
__attribute__((naked)) static void fault(void) {
  __asm__("movs r0, #0\n\tldr r0, [r0]\n\tmov sp, r0\n\tb report_fault");
}

__attribute__((used)) static void record_sample(uint32_t address) {
  if (harness_report.sample_count < kMaxSamples)
    harness_report.samples[harness_report.sample_count++] = address;
}

/// The seventh word that the core has pushed is the address at which it will go on.
__attribute__((naked)) static void tick(void) { __asm__("ldr r0, [sp, #24]\n\tb record_sample"); }

// Faults that are not enabled all become the hard fault.
__attribute__((section(".vectors"), used)) static const struct {
  uintptr_t stack;
  void (*handlers[15])(void);
} vectors = {STACK_TOP, {reset, fault, fault, [14] = tick}};

static uint32_t calibrate(void) {
  uint32_t turns = kCalibrationInstructions / 2;
  const uint32_t start = board_counter;
  __asm__ volatile("1: subs %0, #1\n\tbne 1b" : "+r"(turns) : : "cc", "memory");
  return board_counter - start;
}

#ifdef HARNESS_PROFILE
/// The core's own timer is less than twice as fast as the board's counter, so the samples fit.
static void sample(void) {
  volatile uint32_t* const timer = (volatile uint32_t*)0xE000E010;  // Control, reload and value.
  timer[1] = harness_report.ticks / (kMaxSamples / 2) + 1;
  timer[2] = 0;
  timer[0] = 7;  // It runs on the core's clock, and interrupts.
  harness_call();
  timer[0] = 0;
}
#endif

void harness_measure(void) {
  volatile uint32_t* const bottom = (volatile uint32_t*)STACK_BOTTOM;
  volatile uint32_t* top;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (volatile uint32_t* word = bottom; word < top; ++word) *word = PAINT;

  const uint32_t start = board_counter;
  harness_report.status = harness_call();
  harness_report.ticks = board_counter - start;

  volatile uint32_t* deepest = bottom;
  while (deepest < top && *deepest == PAINT) ++deepest;
  harness_report.stack_bytes = (uint32_t)(top - deepest) * sizeof *top;
  harness_report.calibration_ticks = calibrate();
#ifdef HARNESS_PROFILE
  sample();
#endif
}
