static long make_call(struct call call)
{
#if Properties
#if Print
	if (outcome_count < MOST_OUTCOMES) {
		call.outcome = &outcomes[outcome_count++];
		*call.outcome = (struct outcome){call.name};
	}
#endif
#if Threads
	for (int i = 0; call.async && i < thread_count; i++)
		if (!threads[i].busy)
			return hand_over(&threads[i], &call);
#endif
#if Patience && Keeper
	extra_naps = 5 * call.patience;
#endif
	return perform(&call);
#else
#if Keeper
	progress++;
#endif
	return syscall(call.number, call.arg1, call.arg2, call.arg3,
		       call.arg4, call.arg5, call.arg6);
#endif
}

/* Makes a system call, and yields -1 if it fails. Arguments that are left out are zero. */
#define call(...) make_call((struct call){__VA_ARGS__})
