/* The agent's side of the C that it shares with C reproducers. c.rs has the other half. */

#define Agent 1
#define Keeper 1

long copy_in(void *to, unsigned long from, unsigned long size);
long copy_out(unsigned long to, const void *from, unsigned long size);
long sys_forking(long number, long arg1, long arg2, long arg3, long arg4, long arg5);
long inflate_to_file(unsigned long from, unsigned long size, long file);
void restart_trace(void);
volatile long *progress_counter(void);
#define progress (*progress_counter())

#include "shared.c"

/* The shared functions are static, so that a reproducer's compiler can name any that is unused. */
#define EXPORT(name) extern __typeof__(name) c_##name __attribute__((alias(#name)))

EXPORT(arm_fault);
EXPORT(attach_tap);
EXPORT(become_nobody);
EXPORT(expect_replies);
EXPORT(is_only_in_first_network);
EXPORT(join_namespaces);
EXPORT(lift_key_quota);
EXPORT(make_namespaces);
EXPORT(read_replies);
EXPORT(mute_keyboard);
EXPORT(renew_keyrings);
EXPORT(reset_clock);
EXPORT(set_up_network);
