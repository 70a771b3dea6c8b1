#include "daemon/runtime/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <unistd.h>

static int unwritable_fd = -1;

/*
 * This handler runs on the writer's own thread, because replacing a descriptor closes it, which may block.
 */
static void replace_descriptor(G_GNUC_UNUSED int number, siginfo_t *info, G_GNUC_UNUSED void *context) {
    int saved_errno = errno;
    if (info->si_code == SI_QUEUE && info->si_pid == getpid())
        dup3(unwritable_fd, info->si_value.sival_int, O_CLOEXEC);
    errno = saved_errno;
}

/* The descriptor is opened at start-up, because it is needed most when descriptors have run out. */
__attribute__((constructor)) static void prepare(void) {
    unwritable_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    sigaction(SIGURG, &(struct sigaction){ .sa_sigaction = replace_descriptor, .sa_flags = SA_SIGINFO },
              NULL);
}

void interrupt_allow(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

void interrupt_writer(pthread_t thread, int fd) {
    pthread_sigqueue(thread, SIGURG, (union sigval){ .sival_int = fd });
}
