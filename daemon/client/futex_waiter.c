#include "daemon/client/futex_waiter.h"

#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/runtime/worker.h"

#define MAPPINGS_PER_WAITER (FUTEX_WAITV_MAX - 1)

typedef struct FutexWaiter {
    FutexWaiters *all;
    pthread_t thread;
    uint32_t tid;
    sem_t started;
    pthread_mutex_t lock;
    struct robust_list_head
        gates; /* a circular list of mappings, which the kernel walks when the thread dies */
    unsigned n_mappings;
    _Atomic uint32_t changes; /* a futex: the waiter must look at its posts again */
    bool closing;
} FutexWaiter;

struct FutexWaiters {
    Loop *loop;
    Callback *on_wakeup;
    void *context;
    bool can_wake;
    GPtrArray *threads;
};

/*
 * The kernel finds a robust futex at a fixed distance from its list entry. The entry must not be in memory
 * that the client can write, so a ControlMapping lies at the end of a private page just before the control
 * page.
 */
struct ControlMapping {
    struct robust_list link;
    FutexWaiter *waiter;
    bool is_armed;
    _Atomic bool was_woken;
} __attribute__((aligned(64)));

ControlPage *control_mapping_page(ControlMapping *mapping) {
    return (ControlPage *)(mapping + 1);
}

static bool note_wakeup(ControlMapping *mapping) {
    mapping->is_armed = false;
    mapping->was_woken = true;
    return true;
}

/* Lists the wake-up futexes to wait on. `woken` is the one whose wake ended the last wait, whatever it holds
 * now. */
static size_t gather_wakeups(FutexWaiter *waiter, struct futex_waitv *wakeups, uint64_t woken) {
    size_t n = 0;
    bool any_woken = false;
    for (struct robust_list *link = waiter->gates.list.next; link != &waiter->gates.list; link = link->next) {
        ControlMapping *mapping = (ControlMapping *)link;
        _Atomic uint32_t *wakeup = &control_mapping_page(mapping)->wakeup;
        if (mapping->is_armed && (*wakeup != WAKEUP_ARMED || (uintptr_t)wakeup == woken))
            any_woken = note_wakeup(mapping);
        else if (mapping->is_armed)
            wakeups[n++] =
                (struct futex_waitv){ .val = WAKEUP_ARMED, .uaddr = (uintptr_t)wakeup, .flags = FUTEX_32 };
    }
    if (any_woken)
        loop_post(waiter->all->loop, waiter->all->on_wakeup, waiter->all->context);
    return n;
}

static void *wait_for_wakeups(void *context) {
    FutexWaiter *waiter = context;
    waiter->tid = gettid();
    syscall(SYS_set_robust_list, &waiter->gates, sizeof(waiter->gates));
    sem_post(&waiter->started);

    for (uint64_t woken = 0;;) {
        struct futex_waitv words[FUTEX_WAITV_MAX];
        pthread_mutex_lock(&waiter->lock);
        words[0] = (struct futex_waitv){ waiter->changes, (uintptr_t)&waiter->changes,
                                         FUTEX_32 | FUTEX_PRIVATE_FLAG, 0 };
        size_t n = 1 + gather_wakeups(waiter, words + 1, woken);
        bool closing = waiter->closing;
        pthread_mutex_unlock(&waiter->lock);
        if (closing)
            return NULL;

        long index =
            n > 1 ? syscall(SYS_futex_waitv, words, n, 0, NULL, 0)
                  : syscall(SYS_futex, &waiter->changes, FUTEX_WAIT_PRIVATE, (uint32_t)words[0].val, NULL);
        woken = index > 0 ? words[index].uaddr : 0;
    }
}

static void unlock_and_wake(FutexWaiter *waiter) {
    waiter->changes++;
    pthread_mutex_unlock(&waiter->lock);
    syscall(SYS_futex, &waiter->changes, FUTEX_WAKE_PRIVATE, 1);
}

static void waiter_free(void *context) {
    FutexWaiter *waiter = context;
    pthread_mutex_lock(&waiter->lock);
    waiter->closing = true;
    unlock_and_wake(waiter);
    pthread_join(waiter->thread, NULL);
    g_free(waiter);
}

FutexWaiters *futex_waiters_new(Loop *loop, Callback *on_wakeup, void *context) {
    FutexWaiters *waiters = g_new(FutexWaiters, 1);
    bool can_wake = syscall(SYS_futex_waitv, NULL, 0, 0, NULL, 0) < 0 && errno == EINVAL;
    *waiters =
        (FutexWaiters){ loop, on_wakeup, context, can_wake, g_ptr_array_new_with_free_func(waiter_free) };
    return waiters;
}

void futex_waiters_free(FutexWaiters *waiters) {
    if (!waiters)
        return;
    g_ptr_array_unref(waiters->threads);
    g_free(waiters);
}

bool futex_waiters_can_wake(const FutexWaiters *waiters) {
    return waiters->can_wake;
}

static FutexWaiter *waiter_with_room(FutexWaiters *waiters, GError **error) {
    for (guint i = 0; i < waiters->threads->len; i++)
        if (((FutexWaiter *)waiters->threads->pdata[i])->n_mappings < MAPPINGS_PER_WAITER)
            return waiters->threads->pdata[i];

    g_autofree FutexWaiter *waiter = g_new(FutexWaiter, 1);
    *waiter = (FutexWaiter){
        .all = waiters,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .gates = { { &waiter->gates.list }, sizeof(ControlMapping) + offsetof(ControlPage, gate) },
    };
    sem_init(&waiter->started, 0, 0);
    if (!thread_start(&waiter->thread, "futex-waiter", wait_for_wakeups, waiter, error))
        return NULL;
    TEMP_FAILURE_RETRY(sem_wait(&waiter->started));
    g_ptr_array_add(waiters->threads, waiter);
    return g_steal_pointer(&waiter);
}

ControlMapping *control_mapping_new(FutexWaiters *waiters, int arena_fd, GError **error) {
    FutexWaiter *waiter = waiter_with_room(waiters, error);
    if (!waiter)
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

    ControlMapping *mapping = (ControlMapping *)(pages + page_size) - 1;
    mapping->waiter = waiter;
    pthread_mutex_lock(&waiter->lock);
    mapping->link.next = waiter->gates.list.next;
    /* release: a SIGKILL may have the kernel walk the list at any instant */
    __atomic_store_n(&waiter->gates.list.next, &mapping->link, __ATOMIC_RELEASE);
    waiter->n_mappings++;
    pthread_mutex_unlock(&waiter->lock);
    return mapping;
}

void control_mapping_abandon(ControlMapping *mapping) {
    FutexWaiter *waiter = mapping->waiter;
    pthread_mutex_lock(&waiter->lock);
    struct robust_list *before = &waiter->gates.list;
    while (before->next != &mapping->link)
        before = before->next;
    before->next = mapping->link.next;
    waiter->n_mappings--;
    /* The waiter must stop waiting on an address that another page may soon have. */
    if (mapping->is_armed)
        unlock_and_wake(waiter);
    else
        pthread_mutex_unlock(&waiter->lock);
}

void control_mapping_unmap(ControlMapping *mapping) {
    munmap((char *)control_mapping_page(mapping) - getpagesize(), 2 * (size_t)getpagesize());
}

uint32_t control_mapping_owner(const ControlMapping *mapping) {
    return mapping->waiter->tid;
}

void control_mapping_arm_wakeup(ControlMapping *mapping) {
    pthread_mutex_lock(&mapping->waiter->lock);
    mapping->is_armed = true;
    mapping->was_woken = false;
    control_mapping_page(mapping)->wakeup = WAKEUP_ARMED;
    unlock_and_wake(mapping->waiter);
}

void control_mapping_disarm_wakeup(ControlMapping *mapping) {
    pthread_mutex_lock(&mapping->waiter->lock);
    mapping->is_armed = false;
    mapping->was_woken = false;
    control_mapping_page(mapping)->wakeup = WAKEUP_IDLE;
    pthread_mutex_unlock(&mapping->waiter->lock);
}

bool control_mapping_was_woken(ControlMapping *mapping) {
    return mapping->was_woken;
}
