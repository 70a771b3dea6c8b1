#include "daemon/interrupt.h"

#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <unistd.h>

static int unwritable_fd = -1;

static void do_nothing(G_GNUC_UNUSED int number) {
}

/* At start-up, because this is needed most when descriptors have run out. */
__attribute__((constructor)) static void prepare(void) {
    unwritable_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    sigaction(SIGURG, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
}

void interrupt_allow(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

void interrupt_writer(pthread_t thread, int fd) {
    dup3(unwritable_fd, fd, O_CLOEXEC);
    pthread_kill(thread, SIGURG);
}
