/* Ordinary calls of many kinds, on its own files and on loopback, for an import to take. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static char buffer[8192];

static void files(void)
{
	mkdir("books", 0700);
	int watcher = inotify_init1(0), watch = inotify_add_watch(watcher, "books", IN_CREATE);
	int folder = open("books", O_RDONLY | O_DIRECTORY);
	int file = openat(folder, "ledger", O_RDWR | O_CREAT, 0600), copy = dup(file);
	struct iovec parts[] = { { "swordfish", 9 }, { "\n", 1 } };
	writev(copy, parts, 2);
	fcntl(file, F_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_start = 3, .l_len = 5 });
	char *pages = mmap(0, 8192, PROT_READ, MAP_SHARED, file, 0);
	madvise(pages + 4096, 4096, MADV_DONTNEED);
	munmap(pages, 8192);
	read(watcher, buffer, 256);
	inotify_rm_watch(watcher, watch);
	unlink("books/ledger");
	rmdir("books");
}

static void tcp(void)
{
	struct sockaddr_in own = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(own);
	int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	bind(server, (void *)&own, size);
	getsockname(server, (void *)&own, &size);
	listen(server, 2);
	connect(client, (void *)&own, size);
	int peer = accept(server, 0, 0), poller = epoll_create1(0);
	setsockopt(client, SOL_TCP, TCP_MAXSEG, &(int){ 1234 }, 4);
	epoll_ctl(poller, EPOLL_CTL_ADD, peer, &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
	send(client, "ping", 4, 0);
	epoll_wait(poller, (void *)buffer, 2, -1);
	poll(&(struct pollfd){ peer, POLLIN }, 1, 0);
	recv(peer, buffer, 100, 0);
	ioctl(client, SIOCGIFMTU, &(struct ifreq){ .ifr_name = "lo" });
}

static void passing(void)
{
	int pair[2], ends[2];
	socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
	pipe(ends);
	struct { struct cmsghdr head; int file; } rights = { { CMSG_LEN(4), SOL_SOCKET, SCM_RIGHTS }, ends[0] };
	struct msghdr message = { 0, 0, &(struct iovec){ buffer, 1 }, 1, &rights, sizeof(rights) };
	sendmsg(pair[0], &message, 0);
	recvmsg(pair[1], &message, 0);
	if (!fork()) {
		close(ends[0]);
		write(ends[1], "child", 5);
		_exit(0);
	}
	wait(0);
	read(rights.file, buffer, 5);
	bind(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&(struct sockaddr_un){ AF_UNIX, "door" }, sizeof(struct sockaddr_un));
	unlink("door");
}

static void netlink(void)
{
	struct { struct nlmsghdr head; struct ifinfomsg link; struct rtattr name; char text[4]; } request = {
		{ sizeof(request), RTM_GETLINK, NLM_F_REQUEST, 77 }, { 0 }, { 7, IFLA_IFNAME }, "lo"
	};
	int route = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
	send(route, &request, sizeof(request), 0);
	recv(route, buffer, sizeof(buffer), 0);
}

static void timers(void)
{
	int timer;
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	signalfd(-1, &set, 0);
	struct itimerspec soon = { .it_value.tv_nsec = 4321 };
	syscall(SYS_timer_create, CLOCK_MONOTONIC, &(struct sigevent){ .sigev_notify = SIGEV_NONE }, &timer);
	syscall(SYS_timer_settime, timer, 0, &soon, 0);
	timerfd_settime(timerfd_create(CLOCK_MONOTONIC, 0), 0, &soon, 0);
}

int main(void)
{
	files();
	tcp();
	passing();
	netlink();
	timers();
	write(1, "done\n", 5);
	return 0;
}
