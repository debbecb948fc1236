/* Batches of datagrams, control messages, peeking and truncation. */
#include "test.h"

int main(void)
{
    struct sockaddr_in to, from, seen[2];
    int receiver = bound(SOCK_DGRAM, &to), sender = bound(SOCK_DGRAM, &from), on = 1;
    check(setsockopt(receiver, SOL_SOCKET, SO_TIMESTAMP, &on, sizeof on) == 0);
    struct iovec sent[] = {{"one", 3}, {"", 0}, {"three", 5}}, room[] = {{scratch, 50}, {scratch + 50, 50}};
    struct mmsghdr out[3], in[2];
    for (int at = 0; at < 3; at++)
        out[at] = (struct mmsghdr){{&to, sizeof to, &sent[at], 1}};
    for (int at = 0; at < 2; at++)
        in[at] = (struct mmsghdr){{&seen[at], sizeof to, &room[at], 1, scratch + 256 * (at + 1), 256}};
    check(sendmmsg(sender, out, 3, 0) == 3);
    fills(recvmmsg(receiver, in, 2, 0, NULL));
    say("%u %u %u %zu\n", out[2].msg_len, in[0].msg_len, in[1].msg_len, in[1].msg_hdr.msg_controllen);
    show(seen);
    fills(recv(receiver, OUT, 5, MSG_PEEK));
    socklen_t length = 4;
    fills(recvfrom(receiver, OUT, 2, MSG_TRUNC, (void *)(scratch + 64), &length));
    say("%d\nports %d %d\n", length, ntohs(from.sin_port), ntohs(to.sin_port));
}
