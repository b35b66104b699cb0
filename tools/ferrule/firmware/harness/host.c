// The host's C library starts the program, and its kernel reports faults.
#include "harness.h"

HarnessReport harness_measure(void) { return (HarnessReport){.status = harness_call()}; }
