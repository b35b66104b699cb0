# A toolchain file for Debian's gcc-arm-none-eabi, whose programs run under qemu-system-arm.
set(CORE cortex-m4 CACHE STRING "cortex-m4 or cortex-m55")
if(CORE STREQUAL cortex-m4)
  set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16")
  set(machine mps2-an386)
elseif(CORE STREQUAL cortex-m55)
  set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard")
  set(machine mps3-an547)
else()
  message(FATAL_ERROR "CORE is ${CORE}, but must be cortex-m4 or cortex-m55")
endif()

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-arm -M ${machine} -display none -semihosting -kernel)

# CMake's trial of the compiler has no start-up code to link with.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CORE)
