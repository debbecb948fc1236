/*
 * The bare loop: how fast a guest runs one fixed program of eight calls with
 * KCOV on, when nothing is generated, sent or judged. It is the ceiling that a
 * fuzzer's speed is compared with. Prints one line of counts.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/kcov.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TRACE_WORDS (64UL << 10)
#define CALLS_PER_PROGRAM 8
/* Reading the clock is a system call in an emulated guest, so do it seldom. */
#define PROGRAMS_PER_CLOCK_READ 100
/* Lets the emulator translate the loop's code before the timing starts. */
#define WARM_UP_SECONDS 0.5
#define TIMED_SECONDS 5.0

struct tally {
	unsigned long programs;
	unsigned long trace_entries;
	double seconds;
};

/* A failing call is a cheap call, and would flatter the figure. */
static long must(long result, const char *what)
{
	if (result < 0) {
		printf("bare loop failed: %s: %m\n", what);
		exit(1);
	}
	return result;
}

static double now(void)
{
	struct timespec time;

	must(clock_gettime(CLOCK_MONOTONIC, &time), "clock_gettime");
	return time.tv_sec + time.tv_nsec / 1e9;
}

/* Returns the lowest descriptor that the program opened. */
static int run_program(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	uint64_t word = 1;
	int pair[2];
	int poller = must(epoll_create1(0), "epoll_create1");
	int counter = must(eventfd(0, 0), "eventfd");

	must(epoll_ctl(poller, EPOLL_CTL_ADD, counter, &event), "epoll_ctl");
	must(write(counter, &word, sizeof(word)), "write");
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), "socketpair");
	must(write(pair[0], &word, sizeof(word)), "write");
	must(read(pair[1], &word, sizeof(word)), "read");
	must(epoll_wait(poller, &event, 1, 0), "epoll_wait");
	return poller;
}

static struct tally run_for(double seconds, volatile unsigned long *trace)
{
	struct tally tally = { 0 };
	double start = now();

	while (tally.seconds < seconds) {
		for (int i = 0; i < PROGRAMS_PER_CLOCK_READ; i++) {
			trace[0] = 0;
			int lowest = run_program();

			tally.trace_entries += trace[0];
			must(syscall(SYS_close_range, lowest, ~0U, 0), "close_range");
		}
		tally.programs += PROGRAMS_PER_CLOCK_READ;
		tally.seconds = now() - start;
	}
	return tally;
}

int main(void)
{
	int kcov = must(open("/sys/kernel/debug/kcov", O_RDWR), "open kcov");

	must(ioctl(kcov, KCOV_INIT_TRACE, TRACE_WORDS), "KCOV_INIT_TRACE");
	unsigned long *trace = mmap(NULL, TRACE_WORDS * sizeof(*trace),
				    PROT_READ | PROT_WRITE, MAP_SHARED, kcov, 0);
	must(trace == MAP_FAILED ? -1 : 0, "mmap kcov");
	must(ioctl(kcov, KCOV_ENABLE, KCOV_TRACE_PC), "KCOV_ENABLE");

	run_for(WARM_UP_SECONDS, trace);
	struct tally tally = run_for(TIMED_SECONDS, trace);

	printf("bare loop: calls=%lu programs=%lu trace_entries=%lu microseconds=%.0f end\n",
	       tally.programs * CALLS_PER_PROGRAM, tally.programs,
	       tally.trace_entries, tally.seconds * 1e6);
	return 0;
}
