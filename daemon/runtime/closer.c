/*
 * This folder has the services that all parts of the daemon use: the event loop, workers, the log, quotas and
 * the clock. This file closes descriptors off the main thread.
 */
#include "daemon/runtime/closer.h"

#include <signal.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/worker.h"

#define PATIENCE_NS NS_PER_MS

/* A closer exists only while its sender has something to close. */
typedef struct Closer {
    uid_t sender;
    GQueue fds;
    bool has_thread;
} Closer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_changed = PTHREAD_COND_INITIALIZER;
static GList *closers;
static bool is_finishing;

static void do_nothing(G_GNUC_UNUSED int number) {
}

/* The kernel stops lingering when the thread has a signal to handle. */
static bool create_nudge(timer_t *ret) {
    sigaction(SIGRTMIN, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART }, NULL);
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN };
    event._sigev_un._tid = gettid();
    return timer_create(CLOCK_MONOTONIC, &event, ret) == 0;
}

static void nudge_every(const timer_t *nudge, long ns) {
    if (nudge)
        timer_settime(*nudge, 0, &(struct itimerspec){ { 0, ns }, { 0, ns } }, NULL);
}

/*
 * Returns -1 after freeing a closer that has no more work. The daemon's own closer waits instead, because
 * every connection ends there.
 */
static int next_descriptor(Closer *closer) {
    pthread_mutex_lock(&lock);
    while (closer->fds.length == 0 && closer->sender == NO_SENDER && !is_finishing)
        pthread_cond_wait(&has_changed, &lock);
    int fd = closer->fds.length > 0 ? GPOINTER_TO_INT(g_queue_pop_head(&closer->fds)) : -1;
    if (fd < 0) {
        closers = g_list_remove(closers, closer);
        g_free(closer);
        pthread_cond_broadcast(&has_changed);
    }
    pthread_mutex_unlock(&lock);
    return fd;
}

static void *close_all(void *closer) {
    timer_t timer, *nudge = create_nudge(&timer) ? &timer : NULL;
    for (int fd; (fd = next_descriptor(closer)) >= 0;) {
        nudge_every(nudge, PATIENCE_NS);
        close(fd);
        nudge_every(nudge, 0);
    }
    if (nudge)
        timer_delete(timer);
    return NULL;
}

static Closer *find(uid_t sender) {
    for (GList *link = closers; link; link = link->next)
        if (((Closer *)link->data)->sender == sender)
            return link->data;
    return NULL;
}

/*
 * A closer whose thread could not be started is tried again with each descriptor. Returns whether any
 * thread runs.
 */
static bool start_threads(void) {
    bool any_runs = false;
    for (GList *link = closers; link; link = link->next) {
        Closer *closer = link->data;
        pthread_t thread;
        if (!closer->has_thread && thread_start(&thread, "closer", close_all, closer, NULL)) {
            closer->has_thread = true;
            pthread_detach(thread);
        }
        any_runs |= closer->has_thread;
    }
    return any_runs;
}

void close_passed(uid_t sender, int fd) {
    if (fd < 0)
        return;
    pthread_mutex_lock(&lock);
    Closer *closer = find(sender);
    if (!closer)
        closers = g_list_prepend(closers, closer = g_memdup2(&(Closer){ sender }, sizeof(Closer)));
    g_queue_push_tail(&closer->fds, GINT_TO_POINTER(fd));
    start_threads();
    pthread_mutex_unlock(&lock);
    pthread_cond_broadcast(&has_changed);
}

void descriptors_close_passed(uid_t sender, Descriptors *descriptors) {
    for (size_t i = 0; i < descriptors->n; i++)
        close_passed(sender, descriptors->fds[i]);
    descriptors->n = 0;
}

void close_later(int fd) {
    close_passed(NO_SENDER, fd);
}

size_t closer_backlog(uid_t sender) {
    pthread_mutex_lock(&lock);
    const Closer *closer = find(sender);
    size_t n = closer ? closer->fds.length : 0;
    pthread_mutex_unlock(&lock);
    return n;
}

void closer_finish(void) {
    pthread_mutex_lock(&lock);
    is_finishing = true;
    pthread_cond_broadcast(&has_changed);
    while (start_threads())
        pthread_cond_wait(&has_changed, &lock);
    is_finishing = false;
    pthread_mutex_unlock(&lock);
}
