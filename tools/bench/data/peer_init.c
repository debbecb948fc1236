/*
 * PID 1 of a peer fuzzer's guest. Mounts the usual file systems, runs the
 * command that follows "--" on the kernel command line, and resets the machine
 * when it ends, which makes QEMU exit.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* What QEMU's user-mode network expects its guest to be called. */
#define GUEST_ADDRESS "10.0.2.15"

static void must(int result, const char *what)
{
	if (result < 0) {
		printf("peer init: %s: %m\n", what);
		exit(1);
	}
}

static void mount_at(const char *path, const char *type)
{
	mkdir(path, 0755);
	must(mount(type, path, type, 0, NULL), path);
}

static void write_file(const char *path, const char *text)
{
	int file = creat(path, 0644);

	must(file, path);
	must(write(file, text, strlen(text)), path);
	close(file);
}

static void bring_up(const char *name, const char *address)
{
	struct sockaddr_in inet = { .sin_family = AF_INET };
	struct ifreq request = { 0 };
	int sock = socket(AF_INET, SOCK_DGRAM, 0);

	must(sock, "socket");
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	inet_pton(AF_INET, address, &inet.sin_addr);
	memcpy(&request.ifr_addr, &inet, sizeof(inet));
	must(ioctl(sock, SIOCSIFADDR, &request), name);
	must(ioctl(sock, SIOCGIFFLAGS, &request), name);
	request.ifr_flags |= IFF_UP;
	must(ioctl(sock, SIOCSIFFLAGS, &request), name);
	close(sock);
}

int main(int argc, char **argv)
{
	int command = 1;

	/* The kernel also passes on the words that it does not know itself. */
	while (command < argc && argv[command][0] != '/')
		command++;
	if (getpid() != 1 || command >= argc) {
		fputs("peer init: runs only as a guest's init, with a command\n", stderr);
		return 2;
	}
	mount_at("/dev", "devtmpfs");
	int console = open("/dev/console", O_RDWR);

	must(console, "/dev/console");
	for (int fd = 0; fd < 3; fd++)
		dup2(console, fd);
	if (console > 2)
		close(console);

	mount_at("/dev/pts", "devpts");
	mount_at("/dev/shm", "tmpfs");
	mount_at("/proc", "proc");
	mount_at("/sys", "sysfs");
	mount_at("/sys/kernel/debug", "debugfs");
	mount_at("/tmp", "tmpfs");
	/* A peer that drops its privileges must still reach KCOV. */
	must(chmod("/sys/kernel/debug", 0755), "/sys/kernel/debug");
	must(chmod("/sys/kernel/debug/kcov", 0666), "/sys/kernel/debug/kcov");
	mkdir("/etc", 0755);
	write_file("/etc/passwd", "root:x:0:0::/tmp:\nnobody:x:65534:65534::/tmp:\n");
	write_file("/etc/group", "root:x:0:\nnogroup:x:65534:\n");
	must(chdir("/tmp"), "/tmp");
	setenv("HOME", "/tmp", 1);
	bring_up("lo", "127.0.0.1");
	if (if_nametoindex("eth0"))
		bring_up("eth0", GUEST_ADDRESS);

	pid_t peer = fork();

	must(peer, "fork");
	if (peer == 0)
		must(execv(argv[command], argv + command), argv[command]);

	int status = 0;
	pid_t ended;

	do
		ended = wait(&status);
	while (ended != peer && ended > 0);
	printf("peer init: the peer ended with wait status %#x\n", status);
	fflush(stdout);
	tcdrain(STDOUT_FILENO);
	reboot(RB_AUTOBOOT);
	return 1;
}
