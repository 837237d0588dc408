/* One read-only segment that starts with the ELF header, as C libraries expect of a vDSO. */
PHDRS {
    code PT_LOAD FLAGS(5) FILEHDR PHDRS;
    dynamic PT_DYNAMIC FLAGS(4);
    frames PT_GNU_EH_FRAME;
}
SECTIONS {
    . = SIZEOF_HEADERS;
    .hash : { *(.hash) } :code
    .gnu.hash : { *(.gnu.hash) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .gnu.version : { *(.gnu.version) }
    .gnu.version_d : { *(.gnu.version_d) }
    .dynamic : { *(.dynamic) } :code :dynamic
    .eh_frame_hdr : { *(.eh_frame_hdr) } :code :frames
    .eh_frame : { *(.eh_frame) } :code
    .text : { *(.text .text.*) *(.rodata .rodata.*) }
    /DISCARD/ : { *(.note.*) *(.comment) }
}
VERSION {
    LINUX_2.6 {
        global: __vdso_clock_gettime; __vdso_gettimeofday; __vdso_time;
        local: *;
    };
}
