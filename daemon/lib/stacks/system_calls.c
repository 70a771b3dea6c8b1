#include "daemon/lib/stacks/system_calls.h"

#include <sys/syscall.h>

// clang-format off
#define CALL(name, reason, operand) { SYS_##name, #name, WAIT_##reason, OPERAND_##operand }
#define PLAIN(name, reason) CALL(name, reason, NONE)
#define ON_FD(name, reason) CALL(name, reason, DESCRIPTOR)
#define AT_PATH(name) CALL(name, DISK, SECOND_PATH)
#define ON_PATH(name) CALL(name, DISK, FIRST_PATH)

static const SystemCall calls[] = {
    CALL(futex, LOCK, FUTEX), PLAIN(futex_waitv, LOCK), PLAIN(semop, LOCK), PLAIN(semtimedop, LOCK),
    ON_FD(flock, LOCK), ON_FD(fcntl, LOCK),
    ON_FD(read, UNKNOWN), ON_FD(readv, UNKNOWN), ON_FD(write, UNKNOWN), ON_FD(writev, UNKNOWN),
    ON_FD(splice, UNKNOWN), ON_FD(sendfile, UNKNOWN), ON_FD(close, UNKNOWN), ON_FD(ioctl, DEVICE),
    ON_FD(pread64, DISK), ON_FD(pwrite64, DISK), ON_FD(preadv, DISK), ON_FD(pwritev, DISK), ON_FD(getdents64, DISK),
    ON_FD(fallocate, DISK), ON_FD(ftruncate, DISK), AT_PATH(openat), AT_PATH(newfstatat), AT_PATH(statx),
    AT_PATH(unlinkat), AT_PATH(mkdirat), AT_PATH(renameat2), ON_PATH(execve), ON_PATH(truncate), PLAIN(io_getevents, DISK),
    ON_FD(preadv2, UNKNOWN), ON_FD(pwritev2, UNKNOWN), ON_FD(copy_file_range, DISK), ON_FD(fadvise64, DISK),
    PLAIN(mmap, UNKNOWN), PLAIN(munmap, UNKNOWN), PLAIN(mprotect, UNKNOWN), PLAIN(madvise, UNKNOWN), PLAIN(brk, UNKNOWN),
    ON_FD(fsync, SYNC), ON_FD(fdatasync, SYNC), ON_FD(sync_file_range, SYNC), ON_FD(syncfs, SYNC), PLAIN(sync, SYNC),
    PLAIN(msync, SYNC),
    ON_FD(accept, SOCKET), ON_FD(accept4, SOCKET), ON_FD(connect, SOCKET), ON_FD(recvfrom, SOCKET), ON_FD(recvmsg, SOCKET),
    ON_FD(recvmmsg, SOCKET), ON_FD(sendto, SOCKET), ON_FD(sendmsg, SOCKET), ON_FD(sendmmsg, SOCKET),
    PLAIN(msgrcv, PIPE), PLAIN(msgsnd, PIPE), ON_FD(mq_timedreceive, PIPE), ON_FD(mq_timedsend, PIPE),
    CALL(ppoll, POLL, POLL), PLAIN(pselect6, POLL), PLAIN(epoll_pwait, POLL), PLAIN(epoll_pwait2, POLL), PLAIN(io_uring_enter, POLL),
    PLAIN(nanosleep, SLEEP), PLAIN(clock_nanosleep, SLEEP), PLAIN(rt_sigsuspend, SLEEP), PLAIN(rt_sigtimedwait, SLEEP),
    PLAIN(restart_syscall, UNKNOWN), PLAIN(getrandom, DEVICE),
    PLAIN(wait4, CHILD), PLAIN(waitid, CHILD), PLAIN(clone, CHILD), PLAIN(clone3, CHILD),
#ifdef __x86_64__
    CALL(poll, POLL, POLL), PLAIN(select, POLL), PLAIN(epoll_wait, POLL), PLAIN(pause, SLEEP), PLAIN(vfork, CHILD),
    ON_PATH(open), ON_PATH(stat), ON_PATH(unlink), ON_PATH(rename), ON_PATH(mkdir), AT_PATH(renameat),
#endif
};
// clang-format on

const SystemCall *system_call_find(long number) {
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        if (calls[i].number == number)
            return &calls[i];
    return NULL;
}
