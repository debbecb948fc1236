//! Fuzzes a Linux kernel in QEMU.
