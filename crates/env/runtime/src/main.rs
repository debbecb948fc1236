//! What a program needs that has no C library: an entry point, and the functions that the compiler
//! calls.

#![no_std]
#![no_main]

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    trapline_runtime::broken(0, 0)
}

core::arch::global_asm!(
    ".globl _start, memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality",
    "_start:",
    "mov rdi, rsp",
    "and rsp, -16",
    "call {start}",
    "rust_eh_personality:",
    "ud2",
    "memmove:",
    "mov rax, rdi",
    "sub rax, rsi",
    "cmp rax, rdx",
    "jae memcpy",
    "mov rax, rdi",
    "mov rcx, rdx",
    "lea rdi, [rdi + rdx - 1]",
    "lea rsi, [rsi + rdx - 1]",
    "std",
    "rep movsb",
    "cld",
    "ret",
    "memcpy:",
    "mov rax, rdi",
    "mov rcx, rdx",
    "rep movsb",
    "ret",
    "memset:",
    "mov r8, rdi",
    "mov eax, esi",
    "mov rcx, rdx",
    "rep stosb",
    "mov rax, r8",
    "ret",
    "memcmp:",
    "bcmp:",
    "xor ecx, ecx",
    "xor eax, eax",
    "2: cmp rcx, rdx",
    "je 3f",
    "movzx eax, byte ptr [rdi + rcx]",
    "movzx r8d, byte ptr [rsi + rcx]",
    "inc rcx",
    "sub eax, r8d",
    "jz 2b",
    "3: ret",
    "strlen:",
    "mov rax, -1",
    "4: inc rax",
    "cmp byte ptr [rdi + rax], 0",
    "jne 4b",
    "ret",
    start = sym trapline_runtime::start,
);
