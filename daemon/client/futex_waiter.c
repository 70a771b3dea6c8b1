#include "daemon/client/futex_waiter.h"

#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/runtime/worker.h"

#define POSTS_PER_SENTINEL (FUTEX_WAITV_MAX - 1)

typedef struct Sentinel {
    Sentinels *all;
    pthread_t thread;
    uint32_t tid;
    sem_t started;
    pthread_mutex_t lock;
    struct robust_list_head gates; /* a ring of Posts, which the kernel walks when the thread dies */
    unsigned n_posts;
    _Atomic uint32_t changes; /* a futex: the sentinel must look at its posts again */
    bool closing;
} Sentinel;

struct Sentinels {
    Loop *loop;
    Callback *on_wakeup;
    void *context;
    bool can_wake;
    GPtrArray *threads;
};

/*
 * The kernel finds a robust futex at a fixed distance from its list entry. The entry must not be in memory
 * that the client can write, so a Post lies at the end of a private page just before the control page.
 */
struct Post {
    struct robust_list link;
    Sentinel *sentinel;
    bool armed;
    _Atomic bool rang;
} __attribute__((aligned(64)));

ControlPage *post_page(Post *post) {
    return (ControlPage *)(post + 1);
}

static bool note_wakeup(Post *post) {
    post->armed = false;
    post->rang = true;
    return true;
}

/* Lists the wake-up futexes to wait on. `woken` is the one whose wake ended the last wait, whatever it holds
 * now. */
static size_t gather_wakeups(Sentinel *sentinel, struct futex_waitv *wakeups, uint64_t woken) {
    size_t n = 0;
    bool any_woken = false;
    for (struct robust_list *link = sentinel->gates.list.next; link != &sentinel->gates.list;
         link = link->next) {
        Post *post = (Post *)link;
        _Atomic uint32_t *wakeup = &post_page(post)->wakeup;
        if (post->armed && (*wakeup != WAKEUP_ARMED || (uintptr_t)wakeup == woken))
            any_woken = note_wakeup(post);
        else if (post->armed)
            wakeups[n++] =
                (struct futex_waitv){ .val = WAKEUP_ARMED, .uaddr = (uintptr_t)wakeup, .flags = FUTEX_32 };
    }
    if (any_woken)
        loop_post(sentinel->all->loop, sentinel->all->on_wakeup, sentinel->all->context);
    return n;
}

static void *keep_watch(void *context) {
    Sentinel *sentinel = context;
    sentinel->tid = gettid();
    syscall(SYS_set_robust_list, &sentinel->gates, sizeof(sentinel->gates));
    sem_post(&sentinel->started);

    for (uint64_t woken = 0;;) {
        struct futex_waitv words[FUTEX_WAITV_MAX];
        pthread_mutex_lock(&sentinel->lock);
        words[0] = (struct futex_waitv){ sentinel->changes, (uintptr_t)&sentinel->changes,
                                         FUTEX_32 | FUTEX_PRIVATE_FLAG, 0 };
        size_t n = 1 + gather_wakeups(sentinel, words + 1, woken);
        bool closing = sentinel->closing;
        pthread_mutex_unlock(&sentinel->lock);
        if (closing)
            return NULL;

        long index =
            n > 1 ? syscall(SYS_futex_waitv, words, n, 0, NULL, 0)
                  : syscall(SYS_futex, &sentinel->changes, FUTEX_WAIT_PRIVATE, (uint32_t)words[0].val, NULL);
        woken = index > 0 ? words[index].uaddr : 0;
    }
}

static void unlock_and_wake(Sentinel *sentinel) {
    sentinel->changes++;
    pthread_mutex_unlock(&sentinel->lock);
    syscall(SYS_futex, &sentinel->changes, FUTEX_WAKE_PRIVATE, 1);
}

static void sentinel_free(void *context) {
    Sentinel *sentinel = context;
    pthread_mutex_lock(&sentinel->lock);
    sentinel->closing = true;
    unlock_and_wake(sentinel);
    pthread_join(sentinel->thread, NULL);
    g_free(sentinel);
}

Sentinels *sentinels_new(Loop *loop, Callback *on_wakeup, void *context) {
    Sentinels *sentinels = g_new(Sentinels, 1);
    bool can_wake = syscall(SYS_futex_waitv, NULL, 0, 0, NULL, 0) < 0 && errno == EINVAL;
    *sentinels =
        (Sentinels){ loop, on_wakeup, context, can_wake, g_ptr_array_new_with_free_func(sentinel_free) };
    return sentinels;
}

void sentinels_free(Sentinels *sentinels) {
    if (!sentinels)
        return;
    g_ptr_array_unref(sentinels->threads);
    g_free(sentinels);
}

bool sentinels_can_wake(const Sentinels *sentinels) {
    return sentinels->can_wake;
}

static Sentinel *sentinel_with_room(Sentinels *sentinels, GError **error) {
    for (guint i = 0; i < sentinels->threads->len; i++)
        if (((Sentinel *)sentinels->threads->pdata[i])->n_posts < POSTS_PER_SENTINEL)
            return sentinels->threads->pdata[i];

    g_autofree Sentinel *sentinel = g_new(Sentinel, 1);
    *sentinel = (Sentinel){
        .all = sentinels,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .gates = { { &sentinel->gates.list }, sizeof(Post) + offsetof(ControlPage, gate) },
    };
    sem_init(&sentinel->started, 0, 0);
    if (!thread_start(&sentinel->thread, "sentinel", keep_watch, sentinel, error))
        return NULL;
    TEMP_FAILURE_RETRY(sem_wait(&sentinel->started));
    g_ptr_array_add(sentinels->threads, sentinel);
    return g_steal_pointer(&sentinel);
}

Post *post_new(Sentinels *sentinels, int arena_fd, GError **error) {
    Sentinel *sentinel = sentinel_with_room(sentinels, error);
    if (!sentinel)
        return NULL;

    size_t page_size = getpagesize();
    char *pages = mmap(NULL, 2 * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mmap(pages + page_size, page_size, PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_FIXED, arena_fd, 0) == MAP_FAILED) {
        fail_errno(error, errno, "cannot map its control page");
        if (pages != MAP_FAILED)
            munmap(pages, 2 * page_size);
        return NULL;
    }

    Post *post = (Post *)(pages + page_size) - 1;
    post->sentinel = sentinel;
    pthread_mutex_lock(&sentinel->lock);
    post->link.next = sentinel->gates.list.next;
    /* release: a SIGKILL may have the kernel walk the list at any instant */
    __atomic_store_n(&sentinel->gates.list.next, &post->link, __ATOMIC_RELEASE);
    sentinel->n_posts++;
    pthread_mutex_unlock(&sentinel->lock);
    return post;
}

void post_abandon(Post *post) {
    Sentinel *sentinel = post->sentinel;
    pthread_mutex_lock(&sentinel->lock);
    struct robust_list *before = &sentinel->gates.list;
    while (before->next != &post->link)
        before = before->next;
    before->next = post->link.next;
    sentinel->n_posts--;
    /* The sentinel must stop waiting on an address that another page may soon have. */
    if (post->armed)
        unlock_and_wake(sentinel);
    else
        pthread_mutex_unlock(&sentinel->lock);
}

void post_unmap(Post *post) {
    munmap((char *)post_page(post) - getpagesize(), 2 * (size_t)getpagesize());
}

uint32_t post_owner(const Post *post) {
    return post->sentinel->tid;
}

void post_arm_wakeup(Post *post) {
    pthread_mutex_lock(&post->sentinel->lock);
    post->armed = true;
    post->rang = false;
    post_page(post)->wakeup = WAKEUP_ARMED;
    unlock_and_wake(post->sentinel);
}

void post_disarm_wakeup(Post *post) {
    pthread_mutex_lock(&post->sentinel->lock);
    post->armed = false;
    post->rang = false;
    post_page(post)->wakeup = WAKEUP_IDLE;
    pthread_mutex_unlock(&post->sentinel->lock);
}

bool post_was_woken(Post *post) {
    return post->rang;
}
