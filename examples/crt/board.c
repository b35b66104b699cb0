// Starts QEMU's mps2-an386, a Cortex-M4, or its mps3-an547, a Cortex-M55. Link with
// --specs=rdimon.specs, and put .vectors at 0.
#include <stdint.h>
#include <stdlib.h>

void _start(void);  // The C library's, which finds a stack and a heap, and calls main.

// A linker script defines these if it keeps the initial values of variables in flash.
__attribute__((weak)) extern char data_start[], data_end[], data_in_flash[];

static void reset(void) {
  volatile uint32_t* const coprocessor_access = (volatile uint32_t*)0xE000ED88;
  *coprocessor_access |= 0xFU << 20;  // Turns the floating-point and vector units on.
  __sync_synchronize();
  for (intptr_t i = 0; i < data_end - data_start; ++i) data_start[i] = data_in_flash[i];
  _start();
}

static void fault(void) { _Exit(EXIT_FAILURE); }

__attribute__((section(".vectors"))) const struct {
  uintptr_t stack;
  void (*reset)(void);
  void (*faults[2])(void);
} vectors = {0x20080000, reset, {fault, fault}};
