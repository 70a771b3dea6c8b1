/*
 * Finding the process's shared state, and keeping it right through loading, unloading and fork. A forked
 * child inherits mappings of its parent's rings, and must never write to them. The kernel wipes the `Live`
 * page in any child, which zeroes the mask that every event applies to the control word. The child's first
 * event therefore leaves the fast path, even if no fork handler ran, and makes the state the child's own.
 */
#include "libclient/home.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libclient/arena.h"
#include "libclient/contact.h"
#include "libclient/host/listener.h"
#include "libclient/prune.h"
#include "libclient/traced.h"
#include "libclient/writer_pool.h"

#define N_MEETING_PLACES 3

/* Until this copy's constructor has run, this gate sends events into the library,
 * which then finds the state. */
static const uint32_t gate_before_home = GATE_ORPHAN;
const uint32_t *traced_gate = &gate_before_home;

/*
 * Copies cannot find each other by symbol: a plug-in hides its own, and may be unloaded before the next is
 * loaded. They meet at an address that each can work out alone, far below the initial stack.
 */
static Home *meeting_place(int attempt) {
    uintptr_t stack = getauxval(AT_RANDOM) & ~(ARENA_UNIT - 1);
    uintptr_t distance = (UINT64_C(16) << 30) << 2 * attempt;
    return stack > distance ? (Home *)(stack - distance) : NULL;
}

/* The kernel does the comparison, because the address may be unmapped or belong to the program. */
static bool holds_state(Home *place) {
    /* valgrind reports a futex call on unmapped memory as an error, and lets this probe pass. */
    if (madvise(place, sizeof(uint64_t), MADV_WILLNEED) < 0 && errno == ENOMEM)
        return false;
    uint32_t *halves = (uint32_t *)place;
    for (int i = 0; i < 2; i++)
        if (syscall(SYS_futex, &halves[i], FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &halves[i],
                    (uint32_t)(STATE_MAGIC >> 32 * i)) != 0)
            return false;
    return true;
}

static Home *map_home(Home *place) {
    Home *mapped = mmap(place, sizeof(Home), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    if (place && mapped != place) {
        munmap(mapped, sizeof(Home));
        return NULL;
    }

    madvise(mapped->live_unit, sizeof(mapped->live_unit), MADV_WIPEONFORK);
    mapped->state.pid = getpid();
    mapped->state.page_size = getauxval(AT_PAGESZ);
    mapped->state.arena.fd = -1;
    STORE(mapped->state.n_name_slots, 1);
    STORE(mapped->control.gate, GATE_ORPHAN);
    STORE(mapped->live.mask, UINT64_MAX);
    /* release: another copy that sees the magic may use the rest */
    atomic_store_explicit(&mapped->state.magic, STATE_MAGIC, memory_order_release);
    return mapped;
}

static Home *find_home(void) {
    for (int i = 0; i < N_MEETING_PLACES; i++)
        if (meeting_place(i) && holds_state(meeting_place(i)))
            return meeting_place(i);

    Home *found = NULL;
    for (int i = 0; i < N_MEETING_PLACES && !found; i++)
        found = meeting_place(i) ? map_home(meeting_place(i)) : NULL;
    return found ?: map_home(NULL);
}

/* A child lets go of its parent's control page and descriptor at once, as its first event may never come. */
static void leave_parent(void) {
    State *state = &home->state;
    memmove(state->ancestors + 1, state->ancestors, sizeof(state->ancestors) - sizeof(state->ancestors[0]));
    state->ancestors[0] = state->pid;
    state->pid = getpid();
    arena_detach();
}

static void on_fork_in_child(void) {
    int saved_errno = errno;
    holds_state_lock = true; /* the child has no other thread to exclude */
    memset(&home->live, 0, sizeof(home->live));
    if (home->state.pid != getpid() || home->state.arena.attached)
        leave_parent();
    home->live.has_left_parent = true;
    thread_disown_interrupted_ring();
    holds_state_lock = false;
    errno = saved_errno;
}

static void adopt_after_fork(void) {
    HOLD_STATE_LOCK();
    if (LOAD(home->live.mask))
        return;
    if (!home->live.has_left_parent)
        leave_parent();
    thread_disown_interrupted_ring();
    threads_forget();
    STORE(home->state.retry_at_ns, 0);
    /* release: a thread that sees the mask finds no trace of the parent's threads */
    atomic_store_explicit(&home->live.mask, UINT64_MAX, memory_order_release);
}

/* This runs in the constructor, or at an event of an earlier constructor,
 * so no other thread races with it. */
static void join_home(void) {
    static const uint32_t gate_without_home = 0;
    int saved_errno = errno;
    /* Close the gate first, because the program may wrap the calls below in events of its own. */
    __atomic_store_n(&traced_gate, &gate_without_home, __ATOMIC_RELAXED);
    Home *found = find_home();
    errno = saved_errno;
    if (!found)
        return;
    atomic_fetch_add(&found->state.n_copies, 1);
    atomic_fetch_add(&found->state.n_copies_ever, 1);
    home = found;
    __atomic_store_n(&traced_gate, (const uint32_t *)&found->control.gate, __ATOMIC_RELAXED);
}

Home *home_get(void) {
    if (UNLIKELY(!home) && traced_gate == &gate_before_home)
        join_home();
    /* acquire: pairs with adopt_after_fork() */
    if (home && UNLIKELY(!atomic_load_explicit(&home->live.mask, memory_order_acquire))) {
        if (holds_state_lock)
            return NULL;
        adopt_after_fork();
    }
    return home;
}

__attribute__((constructor(101))) static void on_load(void) {
    if (!home_get())
        return;
    STORE(home->control.exit_mark, false);
    pthread_atfork(NULL, NULL, on_fork_in_child);
    threads_watch_exits();
    if (holds_state_lock)
        return;
    HOLD_STATE_LOCK();
    home->state.has_environment = true;
    listener_remember();
    if (prune_read_limits())
        state_announce();
}

/* Nothing is torn down: other threads and later destructors may go on tracing. */
__attribute__((destructor(101))) static void on_unload(void) {
    if (!home)
        return;
    threads_unwatch_exits();
    if (atomic_fetch_sub(&home->state.n_copies, 1) == 1 && LOAD(home->live.mask) &&
        home->state.pid == getpid() && !holds_state_lock) {
        STORE(home->control.exit_mark, true);
        contact_before_exit();
        if (LOAD(home->control.gate) & GATE_ON)
            threads_note_names();
    }
}
