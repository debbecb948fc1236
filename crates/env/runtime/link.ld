/* The address is env_protocol::place::IMAGE, which the host checks when it loads the runtime. */
ENTRY(_start)
SECTIONS {
    . = 0x70000000;
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    . = ALIGN(4096);
    .got : { *(.got .got.*) }
    .data : { *(.data .data.*) }
    /* The statics that go back with a snapshot, which has this much room for them. */
    .restored : {
        trapline_restored_start = .;
        *(.restored)
        trapline_restored_end = .;
    }
    ASSERT(SIZEOF(.restored) <= 8K, "too many statics are restored")
    .bss : { *(.bss .bss.*) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .note.* .comment) }
}
