/* Packets with descriptors on a SOCK_SEQPACKET socket. Needs libc only, and allocates nothing. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/un.h>

#define DEFAULT_SOCKET_PATH "/run/traced/traced.sock"
#define MESSAGE_MAX_FDS 253 /* the kernel's limit */

typedef struct Descriptors {
    size_t n;
    int fds[MESSAGE_MAX_FDS];
} Descriptors;

/* Returns $TRACED_SOCKET, which a set-uid program ignores, or the default. */
const char *message_socket_path(void);
/* These return a negative error number on failure. `flags` are those of socket(), sendmsg() and recvmsg(). */
int message_address(const char *path, struct sockaddr_un *ret);
int message_connect(const char *path, int flags);
/*
 * The daemon also takes hellos at an abstract address, named after its socket file. A process can reach that
 * after a chroot or a change of user, and it has a queue of its own, in which a process that found the main
 * queue full says so. Anybody can bind such an address, so a client checks who listens before it sends its
 * arena.
 */
void message_side_address(uint64_t device, uint64_t inode, struct sockaddr_un *ret);
int message_connect_to(const struct sockaddr_un *address, int flags);
ssize_t message_send(int socket, const void *data, size_t size, const int *fds, size_t n_fds, int flags);
/* A packet or a list of descriptors that does not fit is -EMSGSIZE, with the descriptors that arrived. */
ssize_t message_receive(int socket, void *data, size_t size, Descriptors *ret_descriptors, int flags);
/* Closes the descriptors. A caller that keeps one sets its slot to -1 first. */
void descriptors_close(Descriptors *descriptors);
