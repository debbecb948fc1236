/* Starts a program, plays its peers on this machine's loopback, and makes chosen calls fail.
 *
 *     launch STEP... -- PROGRAM ARGUMENT...
 *
 * Each step has three words. ID is a small number that names a pipe or a connection, and ADDRESS is
 * tcp:PORT, tcp6:PORT, udp:PORT, udp6:PORT or unix:PATH.
 *
 *     pipe ID FD, pair ID FD   The program gets a pipe, or a socket, as its descriptor FD
 *     connect ID ADDRESS       Connect once the program listens there. Port 0 is any of its ports
 *     accept ID ADDRESS        Wait for the program to connect there
 *     send ID FILE             Send a file, and wait until the program has read it
 *     reply ID -               Wait a moment for an answer
 *     close ID -               Send no more
 *     end - SECONDS            Ask the program to end, unless it does within this time
 *
 * These need ptrace, since a preloaded library would not see the calls that stdio makes:
 *
 *     path FROM TO             Calls that name the file FROM get TO
 *     read TARGET AFTER:VALUE  Once AFTER bytes have been read, a read fails with error -VALUE
 *     write TARGET AFTER:VALUE The same after AFTER writes. A positive VALUE limits the bytes
 *     reroute - -              What is sent to another machine goes to this one
 *     watch - -                A crash of any descendant counts as the program's
 *
 * TARGET is a file's path or a descriptor's number. The status is the program's, as a shell gives it.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BROKEN = 125, TICK_MS = 5, START_TICKS = 6000, READ_TICKS = 1000, TASKS = 1024, HIGH_FD = 256 };

struct step {
    const char *verb, *who, *what;
    int socket, is_spent;
    long moved;
};
static struct step *steps;
static int step_count, *ends;
static pid_t launcher;
#define EACH(step) for (struct step *step = steps; step < steps + step_count; step++)

static int is(const struct step *step, const char *verb) { return strcmp(step->verb, verb) == 0; }

static long must(long result, const char *what) {
    if (result < 0) {
        fprintf(stderr, "launch: %s: %s\n", what, strerror(errno));
        _exit(BROKEN);
    }
    return result;
}

/* Visits the launcher's descendants, until `visit` returns something other than zero. */
static int descendants(pid_t parent, int (*visit)(pid_t, long), long word) {
    char path[64];
    int found = 0;
    sprintf(path, "/proc/%d/task/%d/children", parent, parent);
    FILE *list = fopen(path, "re");
    for (pid_t child; list && !found && fscanf(list, "%d", &child) == 1;)
        if (child != getpid() && !(found = descendants(child, visit, word)))
            found = visit(child, word);
    if (list)
        fclose(list);
    return found;
}

static int send_signal(pid_t pid, long signal) { return kill(pid, signal), 0; }

static int is_process(pid_t pid, long wanted) { return pid == wanted; }

static int holds_socket(pid_t pid, long inode) {
    char path[64], link[64], wanted[64];
    int found = 0;
    sprintf(path, "/proc/%d/fd", pid);
    sprintf(wanted, "socket:[%ld]", inode);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1);
        found = length > 0 && (link[length] = 0, strcmp(link, wanted) == 0);
    }
    if (folder)
        closedir(folder);
    return found;
}

/* Looks in the kernel's tables of "tcp" or "udp". With no `remote` port, it gives the port of one of
   the program's own sockets that waits at `local`, or 0. Otherwise it gives the unread bytes. */
static long look_up(const char *protocol, unsigned local, unsigned remote) {
    long found = 0;
    for (int six = 0; six < 2 && !found; six++) {
        char line[512];
        sprintf(line, "/proc/net/%.3s%s", protocol, six ? "6" : "");
        FILE *table = fopen(line, "re");
        while (table && !found && fgets(line, sizeof line, table)) {
            unsigned own, other, state, unread;
            long inode;
            if (sscanf(line, "%*s %*[^:]:%x %*[^:]:%x %x %*x:%x %*s %*s %*s %*s %ld", &own, &other,
                       &state, &unread, &inode) < 5 || other != remote || (local && own != local))
                continue;
            if (remote)
                found = unread;
            else if (descendants(launcher, holds_socket, inode))
                found = own;
        }
        if (table)
            fclose(table);
    }
    return found;
}

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_un local;
};

static socklen_t parse(const char *text, union address *address) {
    const char *rest = strchr(text, ':') + 1;
    memset(address, 0, sizeof *address);
    if (text[1] == 'n') {
        int length = snprintf(address->local.sun_path, sizeof address->local.sun_path, "%s", rest);
        address->any.sa_family = AF_UNIX;
        if (rest[0] == '@')
            address->local.sun_path[0] = 0;
        return offsetof(struct sockaddr_un, sun_path) + length;
    }
    address->four.sin_port = htons(atoi(rest));
    address->any.sa_family = text[3] == '6' ? AF_INET6 : AF_INET;
    if (text[3] == '6')
        return address->six.sin6_addr = in6addr_loopback, sizeof address->six;
    return address->four.sin_addr.s_addr = htonl(INADDR_LOOPBACK), sizeof address->four;
}

static int is_udp(const char *address) { return address[1] == 'd'; }

static int open_socket(const char *text, int family) {
    return must(socket(family, (is_udp(text) ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0), text);
}

static int listen_at(const char *text) {
    union address address;
    socklen_t length = parse(text, &address);
    int listener = open_socket(text, address.any.sa_family), yes = 1;
    if (!is_udp(text))
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    must(bind(listener, &address.any, length), text);
    if (!is_udp(text))
        must(listen(listener, 64), text);
    return listener;
}

/* It connects only to the program, and never to another one that has the port. */
static int connect_to(const char *text) {
    for (int tick = 0; tick < START_TICKS; tick++, poll(NULL, 0, TICK_MS)) {
        union address address;
        socklen_t length = parse(text, &address), room = sizeof(struct ucred);
        int is_local = address.any.sa_family == AF_UNIX;
        if (!is_local && !(address.four.sin_port = htons(look_up(text, ntohs(address.four.sin_port), 0))))
            continue;
        int end = open_socket(text, address.any.sa_family);
        struct ucred peer;
        if (connect(end, &address.any, length) == 0) {
            if (!is_local)
                return end;
            if (getsockopt(end, SOL_SOCKET, SO_PEERCRED, &peer, &room) == 0 &&
                (descendants(launcher, is_process, peer.pid) || (kill(peer.pid, 0) < 0 && errno == ESRCH)))
                return end;
        }
        close(end);
    }
    return errno = ETIMEDOUT, must(-1, text);
}

static int accept_at(const struct step *step) {
    union address from;
    socklen_t length = sizeof from;
    if (!is_udp(step->what))
        return must(accept(step->socket, NULL, NULL), step->what);
    must(recvfrom(step->socket, NULL, 0, MSG_PEEK, &from.any, &length), step->what);
    must(connect(step->socket, &from.any, length), step->what);
    return step->socket;
}

/* Throws answers away, so that the program never waits to send. True if there were any. */
static int discard_answers(int end) {
    char bytes[1 << 16];
    int any = 0;
    while (recv(end, bytes, sizeof bytes, MSG_DONTWAIT) > 0)
        any = 1;
    return any;
}

static int is_unread(int end) {
    union address own, other;
    socklen_t length = sizeof own, size = sizeof(int);
    int count = 0, type = 0;
    if (getsockname(end, &own.any, &length) < 0)
        return ioctl(end, FIONREAD, &count) == 0 && count > 0;
    if (ioctl(end, SIOCOUTQ, &count) == 0 && count > 0)
        return 1;
    getsockopt(end, SOL_SOCKET, SO_TYPE, &type, &size);
    return own.any.sa_family != AF_UNIX && type == SOCK_STREAM && getpeername(end, &other.any, &length) == 0 &&
           look_up("tcp", ntohs(other.four.sin_port), ntohs(own.four.sin_port)) > 0;
}

static void send_file(int end, const char *name) {
    int file = must(open(name, O_RDONLY), name);
    size_t size = lseek(file, 0, SEEK_END), done = 0;
    char *bytes = malloc(size + 1);
    must(pread(file, bytes, size, 0), name);
    fcntl(end, F_SETFL, O_NONBLOCK);
    for (ssize_t count; (count = write(end, bytes + done, size - done)) >= 0 || errno == EAGAIN;) {
        if (count >= 0 && (done += count) == size)
            break;
        discard_answers(end);
        poll(NULL, 0, 1);
    }
    for (int tick = 0; tick < READ_TICKS && is_unread(end); tick++)
        poll(NULL, 0, TICK_MS);
    free(bytes);
    close(file);
}

static void play_peers(void) {
    signal(SIGPIPE, SIG_IGN);
    EACH(step) {
        int *end = &ends[(unsigned)atoi(step->who) % step_count];
        if (is(step, "connect")) {
            *end = connect_to(step->what);
        } else if (is(step, "accept")) {
            *end = accept_at(step);
        } else if (is(step, "send")) {
            send_file(*end, step->what);
        } else if (is(step, "reply")) {
            poll(&(struct pollfd){*end, POLLIN, 0}, 1, 500);
            discard_answers(*end);
        } else if (is(step, "close")) {
            if (shutdown(*end, SHUT_WR) < 0 && errno == ENOTSOCK)
                close(*end);
        } else if (is(step, "end")) {
            sleep(atoi(step->what));
            fputs("launch: the program has had all its input and still runs, so it is ended\n", stderr);
            descendants(launcher, send_signal, SIGTERM);
            sleep(3);
            descendants(launcher, send_signal, SIGKILL);
        }
    }
    for (;; poll(NULL, 0, 50))
        EACH(step)
            if (is(step, "connect") || is(step, "accept"))
                discard_answers(ends[atoi(step->who)]);
}

static int copy(pid_t task, int outwards, void *own, unsigned long address, size_t length) {
    struct iovec here = {own, length}, there = {(void *)address, length};
    return (outwards ? process_vm_writev : process_vm_readv)(task, &here, 1, &there, 1, 0) > 0;
}

/* Whether a step is about the transfer in these registers. */
static int concerns(const struct step *step, pid_t task, const struct user_regs_struct *call) {
    long number = call->orig_rax;
    int reads = number == SYS_read || number == SYS_pread64 || number == SYS_readv ||
                number == SYS_recvfrom || number == SYS_recvmsg;
    int writes = number == SYS_write || number == SYS_pwrite64 || number == SYS_writev ||
                 number == SYS_sendto || number == SYS_sendmsg || number == SYS_sendfile;
    if (!(reads && is(step, "read")) && !(writes && is(step, "write")))
        return 0;
    char path[64], link[PATH_MAX] = "", real[PATH_MAX];
    sprintf(path, "/proc/%d/fd/%d", task, (int)call->rdi);
    if (readlink(path, link, sizeof link - 1) < 0)
        return 0;
    if (step->who[0] == '/')
        return realpath(step->who, real) && strcmp(link, real) == 0;
    /* Libraries and other files come and go under the numbers that sockets get later. */
    return atoi(step->who) == (int)call->rdi && (link[0] != '/' || (int)call->rdi < 3);
}

static void limit(pid_t task, struct user_regs_struct *call, unsigned long most) {
    long number = call->orig_rax;
    struct msghdr header = {.msg_iov = (void *)call->rsi};
    struct iovec first;
    if (number == SYS_sendfile) {
        call->r10 = call->r10 < most ? call->r10 : most;
        return;
    }
    if (number == SYS_sendmsg)
        copy(task, 0, &header, call->rsi, sizeof header);
    if ((number == SYS_sendmsg || number == SYS_writev) &&
        copy(task, 0, &first, (unsigned long)header.msg_iov, sizeof first))
        call->orig_rax = SYS_write, call->rsi = (unsigned long)first.iov_base, call->rdx = first.iov_len;
    call->rdx = call->rdx < most ? call->rdx : most;
}

static void redirect(pid_t task, struct user_regs_struct *call, const struct step *step) {
    unsigned long long *path = NULL;
    char given[PATH_MAX] = "";
    switch (call->orig_rax) {
    case SYS_open: case SYS_creat: case SYS_stat: case SYS_lstat: case SYS_access: case SYS_unlink:
        path = &call->rdi;
        break;
    case SYS_openat: case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_unlinkat:
        path = &call->rsi;
    }
    if (path && copy(task, 0, given, *path, strlen(step->who) + 1) && strcmp(given, step->who) == 0) {
        /* Below the red zone, where the program keeps nothing. */
        *path = call->rsp - 256 - strlen(step->what);
        copy(task, 1, (void *)step->what, *path, strlen(step->what) + 1);
    }
}

static void reroute(pid_t task, const struct user_regs_struct *call) {
    struct msghdr header = {0};
    union address to;
    if (call->orig_rax == SYS_sendmsg || call->orig_rax == SYS_sendmmsg)
        copy(task, 0, &header, call->rsi, sizeof header);
    unsigned long at = call->orig_rax == SYS_connect  ? call->rsi
                       : call->orig_rax == SYS_sendto ? call->r8
                                                      : (unsigned long)header.msg_name;
    if (!at || !copy(task, 0, &to, at, sizeof to.four))
        return;
    in_addr_t four = htonl(INADDR_LOOPBACK);
    if (to.any.sa_family == AF_INET)
        copy(task, 1, &four, at + offsetof(struct sockaddr_in, sin_addr), sizeof four);
    else if (to.any.sa_family == AF_INET6)
        copy(task, 1, (void *)&in6addr_loopback, at + offsetof(struct sockaddr_in6, sin6_addr), 16);
}

static void at_call(pid_t task) {
    static struct user_regs_struct entered[TASKS];
    struct user_regs_struct call, *before = &entered[task % TASKS];
    unsigned char phase = 0;
    ptrace(PTRACE_GET_SYSCALL_INFO, task, 1, &phase);
    ptrace(PTRACE_GETREGS, task, 0, &call);
    if (phase == PTRACE_SYSCALL_INFO_ENTRY) {
        *before = call;
        int has_acted = 0;
        EACH(step) {
            long after, value;
            if (is(step, "path"))
                redirect(task, &call, step);
            else if (is(step, "reroute"))
                reroute(task, &call);
            if (has_acted || step->is_spent || !concerns(step, task, before) ||
                sscanf(step->what, "%ld:%ld", &after, &value) < 2 || step->moved < after)
                continue;
            has_acted = step->is_spent = 1;
            if (value < 0)
                call.orig_rax = -1, call.rax = value;
            else
                limit(task, &call, value);
        }
    } else if (before->orig_rax != SYS_rt_sigreturn && before->rip == call.rip) {
        long result = call.rax, number = before->orig_rax;
        EACH(step)
            if (result > 0 && concerns(step, task, before))
                step->moved += is(step, "read") ? result : 1;
            else if ((number == SYS_accept || number == SYS_accept4) && atoi(step->who) == result)
                step->moved = 0;
        call.rdi = before->rdi, call.rsi = before->rsi, call.rdx = before->rdx, call.r10 = before->r10;
    }
    ptrace(PTRACE_SETREGS, task, 0, &call);
}

static int is_crash(int status) {
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL ||
           signal == SIGFPE || signal == SIGTRAP;
}

static int is_any(pid_t pid, long but) { return pid != but; }

static int supervise(pid_t program, pid_t peers) {
    int result = 0, status;
    for (pid_t task; (task = waitpid(-1, &status, __WALL)) > 0;) {
        if (WIFSTOPPED(status)) {
            int signal = WSTOPSIG(status);
            if (signal == (SIGTRAP | 0x80))
                at_call(task);
            int is_own = signal == (SIGTRAP | 0x80) || status >> 16;
            ptrace(PTRACE_SYSCALL, task, 0, is_own ? 0L : (long)signal);
            continue;
        }
        if (task == program || task == peers || is_crash(status))
            result = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        if (task == peers || is_crash(status) || !descendants(launcher, is_any, peers))
            break;
    }
    descendants(launcher, send_signal, SIGKILL);
    return result;
}

int main(int count, char **words) {
    int is_traced = 0, go[2];
    steps = calloc(count, sizeof *steps), ends = calloc(count, sizeof *ends), launcher = getpid();
    for (words++; words[0] && strcmp(words[0], "--") && words[1] && words[2]; words += 3)
        steps[step_count++] = (struct step){words[0], words[1], words[2], -1, 0, 0};
    if (!words[0] || !words[1])
        return fputs("usage: launch STEP... -- PROGRAM ARGUMENT...\n", stderr), BROKEN;
    EACH(step) {
        int pair[2];
        is_traced |= is(step, "path") || is(step, "read") || is(step, "write") || is(step, "reroute") ||
                     is(step, "watch");
        if (is(step, "pipe") || is(step, "pair")) {
            must(is(step, "pipe") ? pipe(pair) : socketpair(AF_UNIX, SOCK_STREAM, 0, pair), step->verb);
            step->socket = fcntl(pair[0], F_DUPFD_CLOEXEC, HIGH_FD);
            ends[atoi(step->who)] = fcntl(pair[1], F_DUPFD_CLOEXEC, HIGH_FD);
            close(pair[0]), close(pair[1]);
        } else if (is(step, "accept")) {
            for (struct step *other = steps; other < step; other++)
                if (is(other, "accept") && strcmp(other->what, step->what) == 0)
                    step->socket = other->socket;
            if (step->socket < 0)
                step->socket = listen_at(step->what);
        }
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    must(pipe2(go, O_CLOEXEC), "pipe");
    pid_t program = must(fork(), "fork");
    if (program == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(go[1]);
        must(read(go[0], go, 1), "read");
        EACH(step)
            if (is(step, "pipe") || is(step, "pair"))
                dup2(step->socket, atoi(step->what));
        must(execv(words[1], words + 1), words[1]);
    }
    if (is_traced) {
        long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                       PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
        must(ptrace(PTRACE_SEIZE, program, 0, options), "ptrace");
    }
    close(go[1]);
    EACH(step)
        if (is(step, "pipe") || is(step, "pair"))
            close(step->socket);
    pid_t peers = must(fork(), "fork");
    if (peers == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        play_peers();
    }
    for (int id = 0; id < count; id++)
        if (ends[id])
            close(ends[id]);
    return supervise(program, peers);
}
