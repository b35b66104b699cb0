/* Memories that QEMU's mps2-an386 and mps3-an547 both have. The weights stay in flash. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}

ENTRY(_start)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text*)
    KEEP(*(.init))
    KEEP(*(.fini))
    *(.rodata*)
  } > FLASH

  .ARM.exidx : { *(.ARM.exidx*) } > FLASH

  .init_array : {
    __init_array_start = .;
    KEEP(*(.init_array*))
    __init_array_end = .;
  } > FLASH

  /* The start-up code copies these from flash. */
  .data : {
    data_start = .;
    *(.data*)
    data_end = .;
  } > RAM AT > FLASH
  data_in_flash = LOADADDR(.data);

  /* The C library clears these, and puts its heap after them. */
  .bss : {
    __bss_start__ = .;
    *(.bss*)
    __bss_end__ = .;
  } > RAM
  end = .;
  __end__ = .;
}
