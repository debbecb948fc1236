/* The address is tape::place::IMAGE, which the host checks when it loads the runtime. */
ENTRY(_start)
SECTIONS {
    . = 0x70000000;
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    . = ALIGN(4096);
    .got : { *(.got .got.*) }
    .data : { *(.data .data.*) }
    .bss : { *(.bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .note.* .comment) }
}
