#include "libclient/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

Home *home;
THREAD_LOCAL bool holds_state_lock;

void state_lock(Guard *guard) {
    guard->saved_errno = errno;

    /* A fault or a seccomp trap that is blocked kills the process instead of reaching its handler. */
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSYS);
    pthread_sigmask(SIG_BLOCK, &blocked, &guard->signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard->cancel_state);
    holds_state_lock = true;
    pthread_mutex_lock(&home->live.lock);
}

void state_unlock(Guard *guard) {
    pthread_mutex_unlock(&home->live.lock);
    holds_state_lock = false;
    pthread_setcancelstate(guard->cancel_state, NULL);
    /* Signals are unblocked last, because a handler that runs now may never return. */
    pthread_sigmask(SIG_SETMASK, &guard->signals, NULL);
    errno = guard->saved_errno;
}

static Failure failure_of(int number) {
    switch (number) {
    case 0:
        return FAILURE_NONE;
    case ENOENT:
    case ENOTDIR:
    case ENAMETOOLONG:
    case ECONNREFUSED:
    case EPIPE:
        return FAILURE_NO_DAEMON;
    case EACCES:
        return FAILURE_NO_ACCESS;
    case EAGAIN:
        return FAILURE_BUSY;
    case EMFILE:
    case ENFILE:
    case ETOOMANYREFS:
        return FAILURE_NO_DESCRIPTORS;
    case ENOMEM:
    case ENOSPC:
        return FAILURE_NO_MEMORY;
    case EFBIG:
        return FAILURE_FILE_LIMIT;
    default:
        return FAILURE_SYSTEM_CALL;
    }
}

void state_note_failure(int number) {
    STORE(home->state.failure, failure_of(number));
}

void state_announce(void) {
    /* release: what changed is visible to a thread that sees the new epoch */
    atomic_fetch_add_explicit(&home->control.epoch, 1, memory_order_release);
}

uint64_t number_from_environment(const char *name) {
    uint64_t number = 0;
    for (const char *digit = secure_getenv(name) ?: ""; *digit; digit++)
        if (*digit < '0' || *digit > '9' || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, *digit - '0', &number))
            return 0;
    return number;
}

size_t read_small_file(const char *path, char *buffer, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t n = read(fd, buffer, size);
    close(fd);
    return n > 0 ? n : 0;
}

void touch_pages(void *start, size_t size) {
    for (size_t offset = 0; offset < size; offset += home->state.page_size)
        __atomic_fetch_add((volatile uint32_t *)((char *)start + offset), 0, __ATOMIC_SEQ_CST);
}
