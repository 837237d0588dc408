/* One read-only segment at STUB_BASE. */
PHDRS { code PT_LOAD FLAGS(5); }
SECTIONS {
    . = 0x7ffbffc00000;
    .text : { *(.text .text.*) *(.rodata .rodata.*) } :code
    /DISCARD/ : { *(.eh_frame*) *(.note.*) *(.comment) }
}
