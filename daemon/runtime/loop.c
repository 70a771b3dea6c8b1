#include "daemon/runtime/loop.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/runtime/log.h"
#include "daemon/runtime/main_lock.h"
#include "daemon/runtime/poller.h"
#include "ipc/clock.h"

struct Loop {
    pthread_t thread;
    Poller *poller;
    GHashTable *watches; /* by token */
    uint64_t last_token;
    GSequence *timers;
    int64_t fired_until_ns;

    int post_fd;
    Watch *post_watch;
    pthread_mutex_t post_lock;
    GArray *posted;
};

struct Watch {
    Loop *loop;
    int fd;
    uint64_t token;
    Callback *callback;
    void *context;
};

typedef struct Posted {
    Callback *callback;
    void *context;
} Posted;

static void run_posted(void *context) {
    Loop *loop = context;
    eventfd_read(loop->post_fd, &(eventfd_t){ 0 });
    pthread_mutex_lock(&loop->post_lock);
    size_t n;
    g_autofree Posted *posted = g_array_steal(loop->posted, &n);
    pthread_mutex_unlock(&loop->post_lock);
    for (size_t i = 0; i < n; i++)
        posted[i].callback(posted[i].context);
}

void loop_post(Loop *loop, Callback *callback, void *context) {
    pthread_mutex_lock(&loop->post_lock);
    g_array_append_vals(loop->posted, &(Posted){ callback, context }, 1);
    if (loop->posted->len == 1)
        eventfd_write(loop->post_fd, 1);
    pthread_mutex_unlock(&loop->post_lock);
}

static Poller *open_poller(LoopChoice choice) {
    Poller *poller = choice == LOOP_EPOLL ? NULL : poller_new_io_uring();
    if (poller || choice == LOOP_IO_URING)
        return poller;
    if (choice == LOOP_AUTO)
        log_line(LOG_INFO, "using epoll, because io_uring is refused: %s", strerror(errno));
    return poller_new_epoll();
}

Loop *loop_new(LoopChoice choice, GError **error) {
    Poller *poller = open_poller(choice);
    int post_fd = poller ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
    if (post_fd < 0) {
        fail_errno(error, errno, "cannot set up the event loop");
        if (poller)
            poller->free(poller);
        return NULL;
    }

    Loop *loop = g_new(Loop, 1);
    *loop = (Loop){
        .thread = pthread_self(),
        .poller = poller,
        .watches = g_hash_table_new(NULL, NULL),
        .timers = g_sequence_new(NULL),
        .post_fd = post_fd,
        .post_lock = PTHREAD_MUTEX_INITIALIZER,
        .posted = g_array_new(false, false, sizeof(Posted)),
    };
    loop->post_watch = loop_watch(loop, post_fd, run_posted, loop);
    return loop;
}

void loop_free(Loop *loop) {
    if (!loop)
        return;
    run_posted(loop);
    watch_free(loop->post_watch);
    close(loop->post_fd);
    loop->poller->free(loop->poller);
    g_array_unref(loop->posted);
    g_hash_table_unref(loop->watches);
    g_sequence_free(loop->timers);
    g_free(loop);
}

const char *loop_backend_name(const Loop *loop) {
    return loop->poller->name;
}

void loop_assert_thread(const Loop *loop) {
    main_lock_assert(loop->thread);
}

Watch *loop_watch(Loop *loop, int fd, Callback *callback, void *context) {
    loop_assert_thread(loop);
    Watch *watch = g_new(Watch, 1);
    *watch = (Watch){ loop, fd, ++loop->last_token, callback, context };
    g_hash_table_insert(loop->watches, GSIZE_TO_POINTER(watch->token), watch);
    loop->poller->add(loop->poller, fd, watch->token);
    return watch;
}

void watch_free(Watch *watch) {
    if (!watch)
        return;
    Loop *loop = watch->loop;
    loop->poller->remove(loop->poller, watch->fd, watch->token);
    g_hash_table_remove(loop->watches, GSIZE_TO_POINTER(watch->token));
    g_free(watch);
}

static int compare_deadlines(const void *left, const void *right, G_GNUC_UNUSED void *data) {
    const Timer *a = left, *b = right;
    return (a->deadline_ns > b->deadline_ns) - (a->deadline_ns < b->deadline_ns);
}

void timer_arm(Timer *timer, Loop *loop, int64_t deadline_ns) {
    loop_assert_thread(loop);
    timer_disarm(timer);
    timer->deadline_ns = MAX(deadline_ns, loop->fired_until_ns);
    timer->position = g_sequence_insert_sorted(loop->timers, timer, compare_deadlines, NULL);
}

void timer_arm_by(Timer *timer, Loop *loop, int64_t deadline_ns) {
    if (!timer->position || deadline_ns < timer->deadline_ns)
        timer_arm(timer, loop, deadline_ns);
}

void timer_disarm(Timer *timer) {
    g_clear_pointer(&timer->position, g_sequence_remove);
}

static Timer *first_timer(const Loop *loop) {
    return g_sequence_is_empty(loop->timers) ? NULL : g_sequence_get(g_sequence_get_begin_iter(loop->timers));
}

static void dispatch(Loop *loop, uint64_t token) {
    Watch *watch = g_hash_table_lookup(loop->watches, GSIZE_TO_POINTER(token));
    if (!watch)
        return;
    watch->callback(watch->context);
    /* The callback may have freed its own watch. */
    if (loop->poller->is_one_shot && g_hash_table_contains(loop->watches, GSIZE_TO_POINTER(token)))
        loop->poller->add(loop->poller, watch->fd, token);
}

void loop_turn(Loop *loop) {
    Timer *timer = first_timer(loop);
    uint64_t ready[POLLER_BATCH];
    size_t n =
        loop->poller->wait(loop->poller, timer ? MAX(timer->deadline_ns - monotonic_ns(), 0) : -1, ready);
    for (size_t i = 0; i < n; i++)
        dispatch(loop, ready[i]);

    /* The clock is read once, so that a timer which keeps arming itself cannot starve the descriptors. */
    loop->fired_until_ns = monotonic_ns();
    while ((timer = first_timer(loop)) && timer->deadline_ns < loop->fired_until_ns) {
        timer_disarm(timer);
        timer->callback(timer->context);
    }
}

void loop_turn_until(Loop *loop, const bool *flag) {
    while (!*flag)
        loop_turn(loop);
}

void set_flag(void *flag) {
    *(bool *)flag = true;
}
