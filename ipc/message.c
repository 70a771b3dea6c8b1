#include "ipc/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union Ancillary {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * MESSAGE_MAX_FDS)];
} Ancillary;

const char *message_socket_path(void) {
    const char *path = secure_getenv("TRACED_SOCKET");
    return path && *path ? path : DEFAULT_SOCKET_PATH;
}

int message_address(const char *path, struct sockaddr_un *ret) {
    size_t length = strlen(path);
    if (length >= sizeof(ret->sun_path))
        return -ENAMETOOLONG;
    *ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
    memcpy(ret->sun_path, path, length + 1);
    return 0;
}

/* This does without snprintf(), which a signal handler may not call. */
void message_side_address(uint64_t device, uint64_t inode, struct sockaddr_un *ret) {
    *ret = (struct sockaddr_un){ .sun_family = AF_UNIX, .sun_path = "\0traced/" };
    char *at = ret->sun_path + 1 + strlen(ret->sun_path + 1);
    for (int shift = 60; shift >= 0; shift -= 4, at++) {
        at[0] = "0123456789abcdef"[device >> shift & 15];
        at[16] = "0123456789abcdef"[inode >> shift & 15];
    }
}

int message_connect_to(const struct sockaddr_un *address, int flags) {
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
    if (fd < 0)
        return -errno;
    if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0)
        return fd;
    int r = -errno;
    close(fd);
    return r;
}

int message_connect(const char *path, int flags) {
    struct sockaddr_un address;
    int r = message_address(path, &address);
    return r < 0 ? r : message_connect_to(&address, flags);
}

ssize_t message_send(int socket, const void *data, size_t size, const int *fds, size_t n_fds, int flags) {
    if (n_fds > MESSAGE_MAX_FDS)
        return -EMSGSIZE;

    struct iovec payload = { (void *)data, size };
    struct msghdr message = { .msg_iov = &payload, .msg_iovlen = 1 };
    Ancillary ancillary = { .bytes = { 0 } };
    if (n_fds > 0) {
        ancillary.header.cmsg_len = CMSG_LEN(sizeof(int) * n_fds);
        ancillary.header.cmsg_level = SOL_SOCKET;
        ancillary.header.cmsg_type = SCM_RIGHTS;
        memcpy(ancillary.bytes + CMSG_LEN(0), fds, sizeof(int) * n_fds);
        message.msg_control = &ancillary;
        message.msg_controllen = CMSG_SPACE(sizeof(int) * n_fds);
    }
    ssize_t n = TEMP_FAILURE_RETRY(sendmsg(socket, &message, flags | MSG_NOSIGNAL));
    return n < 0 ? -errno : n;
}

ssize_t message_receive(int socket, void *data, size_t size, Descriptors *ret_descriptors, int flags) {
    Ancillary ancillary;
    struct iovec payload = { data, size };
    struct msghdr message = {
        .msg_iov = &payload, .msg_iovlen = 1, .msg_control = &ancillary, .msg_controllen = sizeof(ancillary)
    };
    ret_descriptors->n = 0;
    ssize_t n = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));
    if (n < 0)
        return -errno;

    /* The kernel joins all of a packet's descriptors into one header. */
    for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header))
        if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
            ret_descriptors->n = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
            memcpy(ret_descriptors->fds, CMSG_DATA(header), ret_descriptors->n * sizeof(int));
        }
    return message.msg_flags & (MSG_TRUNC | MSG_CTRUNC) ? -EMSGSIZE : n;
}

void descriptors_close(Descriptors *descriptors) {
    for (size_t i = 0; i < descriptors->n; i++)
        if (descriptors->fds[i] >= 0)
            close(descriptors->fds[i]);
    descriptors->n = 0;
}
