#include "daemon/closer.h"

#include <signal.h>
#include <unistd.h>

#include "daemon/capture/units.h"
#include "daemon/worker.h"

#define PATIENCE_NS NS_PER_MS

static Worker *worker;
static timer_t nudge;
static bool has_nudge;

static void do_nothing(G_GNUC_UNUSED int number) {
}

/* The kernel stops lingering when the thread has a signal to handle. */
static void create_nudge(G_GNUC_UNUSED void *context) {
    sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART }, NULL);
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };
    event._sigev_un._tid = gettid();
    has_nudge = timer_create(CLOCK_MONOTONIC, &event, &nudge) == 0;
}

static void nudge_every(long ns) {
    if (has_nudge)
        timer_settime(nudge, 0, &(struct itimerspec){ { 0, ns }, { 0, ns } }, NULL);
}

static void close_now(void *fd) {
    nudge_every(PATIENCE_NS);
    close(GPOINTER_TO_INT(fd));
    nudge_every(0);
}

void closer_open(void) {
    worker = worker_new(NULL, "closer");
    worker_submit(worker, create_nudge, NULL, NULL);
}

void closer_close(void) {
    g_clear_pointer(&worker, worker_free);
    if (has_nudge)
        timer_delete(nudge);
}

void close_later(int fd) {
    if (fd >= 0)
        worker_submit(worker, close_now, NULL, GINT_TO_POINTER(fd));
}

void descriptors_close_later(Descriptors *descriptors) {
    for (size_t i = 0; i < descriptors->n; i++)
        close_later(descriptors->fds[i]);
    descriptors->n = 0;
}
