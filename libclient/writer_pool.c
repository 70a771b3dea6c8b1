/*
 * A thread claims a writer at its first event. Writers are never freed: when a thread has gone, a later one
 * takes over its writer and ring, so memory follows the number of threads that run at once.
 */
#include "libclient/writer_pool.h"

#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libclient/prune.h"

#define N_EVENTS_BETWEEN_RING_ATTEMPTS 4096
#define N_EXITED_TO_TRY 8
#define NAME_WORDS (THREAD_NAME_SIZE / 8)
/*
 * A reused ring must have room for the new thread's first SYNC and largest record. If they were lost, the
 * daemon would charge the loss to the ring's previous thread.
 */
#define FIRST_WORDS (RING_MAX_VALUE_SIZE / 8 + 64)
/* glibc allocates memory for the values of later keys, which an event must not do. */
#define N_PLAIN_KEYS 32

THREAD_LOCAL ThreadLocal this_thread;
static pthread_key_t exit_key;
static _Atomic bool has_exit_key;

static void store_name(RingHeader *ring, const uint64_t name[static NAME_WORDS]) {
    for (int i = 0; i < NAME_WORDS; i++)
        STORE(ring->name[i], name[i]);
}

static void note_own_name(Writer *writer) {
    uint64_t name[NAME_WORDS] = { 0 };
    if (writer->ring && prctl(PR_GET_NAME, name) == 0)
        store_name(writer->ring, name);
}

static void end_preparation(Writer *writer) {
    writer->prepared = false;
    if (has_current_ring(writer) && atomic_exchange(&writer->ring->prepared, false))
        atomic_fetch_sub(&home->control.n_prepared, 1);
}

static void list_as_exited(Writer *writer) {
    if (atomic_exchange(&writer->exited, true))
        return;
    end_preparation(writer);
    /* release: the daemon takes the head that it then finds for the thread's last */
    if (writer->ring)
        atomic_store_explicit(&writer->ring->exited, true, memory_order_release);
    writer->next_exited = LOAD(home->state.exited);
    /* release: the thread that takes this writer must see all that its last owner did */
    while (!atomic_compare_exchange_weak_explicit(&home->state.exited, &writer->next_exited, writer,
                                                  memory_order_release, memory_order_relaxed)) {
    }
}

/* The thread keeps its writer, since later destructors may trace.
 * It is reused only once the thread is gone. */
static void on_thread_exit(void *value) {
    Writer *writer = value;
    if (!LOAD(home->live.mask) || !is_this_process(writer))
        return;
    HOLD_STATE_LOCK();
    note_own_name(writer);
    list_as_exited(writer);
}

static int is_main_program(struct dl_phdr_info *object, __attribute__((unused)) size_t size, void *ret) {
    *(bool *)ret = (uintptr_t)object->dlpi_phdr == getauxval(AT_PHDR);
    return 1;
}

void threads_watch_exits(void) {
    /* The libc of another link namespace would hand out keys that the program's libc has given to others. */
    bool in_first_namespace = false;
    dl_iterate_phdr(is_main_program, &in_first_namespace);
    has_exit_key = in_first_namespace && pthread_key_create(&exit_key, on_thread_exit) == 0;
    if (exit_key >= N_PLAIN_KEYS)
        threads_unwatch_exits();
}

void threads_unwatch_exits(void) {
    if (atomic_exchange(&has_exit_key, false))
        pthread_key_delete(exit_key);
}

void threads_note_names(void) {
    HOLD_STATE_LOCK();
    for (Writer *writer = home->state.writers; writer; writer = writer->next) {
        if (!writer->ring || LOAD(writer->exited))
            continue;
        char path[48];
        uint64_t name[NAME_WORDS] = { 0 };
        snprintf(path, sizeof(path), "/proc/self/task/%u/comm", writer->tid);
        size_t length = read_small_file(path, (char *)name, sizeof(name));
        if (length > 0) {
            ((char *)name)[length - 1] = '\0';
            store_name(writer->ring, name);
        }
    }
}

void thread_disown_interrupted_ring(void) {
    if (this_thread.writer && this_thread.writer->busy)
        ring_disown(this_thread.writer);
}

/* The old writers are never reused: the thread that forked may still point to one, in any copy of the
 * library. */
void threads_forget(void) {
    State *state = &home->state;
    for (Writer *writer = state->writers; writer; writer = writer->next)
        ring_unmap(writer);
    state->writers = state->next_suspect = NULL;
    STORE(state->exited, NULL);
    atomic_fetch_add(&state->fork_generation, 1);
}

static bool thread_is_gone(const Writer *writer, uint32_t own_tid) {
    return writer->tid == own_tid || (tgkill(home->state.pid, (pid_t)writer->tid, 0) < 0 && errno == ESRCH);
}

/* A thread exits unannounced if the copy of the library that watched it was unloaded. */
static void probe_one_suspect(void) {
    State *state = &home->state;
    Writer *suspect = state->next_suspect ?: state->writers;
    if (!suspect)
        return;
    state->next_suspect = suspect->next;
    if (!LOAD(suspect->exited) && thread_is_gone(suspect, 0))
        list_as_exited(suspect);
}

/* Writes the last owner's name. Returns false if the ring has losses that would be charged to the wrong
 * thread. */
static bool hand_over_ring(Writer *writer) {
    if (writer->busy && writer->ring)
        ring_recover(writer); /* the thread was cancelled in the middle of an event */
    if (!has_current_ring(writer) || !(LOAD(home->control.gate) & GATE_ON))
        return true;
    RingHeader *ring = writer->ring;
    if (LOAD(ring->n_interrupted) != LOAD(ring->n_interrupted_seen))
        return false;

    /* A SYNC would show the dead thread's open spans to sessions that started after it. */
    bool has_new_session = writer->sync_epoch != LOAD(home->control.sync_epoch);
    if (LOAD(ring->n_lost) == LOAD(ring->n_lost_seen) && (has_new_session || !writer->in_gap))
        writer->needs_sync = false;
    if (has_new_session)
        writer->first_deferred = 0;

    writer->prepared = true; /* a prepared writer never waits, and the lock is held */
    uint64_t *at = ring_reserve(writer, 1 + NAME_WORDS + FIRST_WORDS, writer_now(writer));
    if (!at || !writer->introduced)
        return at;
    *at++ = note_word(NOTE_NAME, NAME_WORDS);
    for (int i = 0; i < NAME_WORDS; i++)
        *at++ = LOAD(ring->name[i]);
    writer_commit(writer, at);
    return true;
}

static Writer *reuse_writer(uint32_t tid) {
    Writer *previous = NULL, *writer = LOAD(home->state.exited);
    for (int i = 0; writer && i < N_EXITED_TO_TRY; i++, previous = writer, writer = writer->next_exited) {
        if (!thread_is_gone(writer, tid) || !hand_over_ring(writer))
            continue;
        if (previous)
            previous->next_exited = writer->next_exited;
        else
            STORE(home->state.exited, writer->next_exited);
        return writer;
    }
    return NULL;
}

static Writer *new_writer(void) {
    State *state = &home->state;
    if (state->n_spare_writers == 0) {
        void *unit = mmap(NULL, ARENA_UNIT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (unit == MAP_FAILED)
            return NULL;
        munlock(unit, ARENA_UNIT); /* after mlockall(), the program needs its RLIMIT_MEMLOCK */
        state->spare_writers = unit;
        state->n_spare_writers = ARENA_UNIT / sizeof(Writer);
    }
    Writer *writer = (Writer *)state->spare_writers + --state->n_spare_writers;
    writer->fork_generation = LOAD(state->fork_generation);
    writer->next = state->writers;
    state->writers = writer;
    return writer;
}

static Writer *writer_from_another_copy(uint32_t tid) {
    if (LOAD(home->state.n_copies_ever) > 1)
        for (Writer *writer = home->state.writers; writer; writer = writer->next)
            if (writer->tid == tid && !LOAD(writer->exited))
                return writer;
    return NULL;
}

static void start_in_ring(Writer *writer) {
    RingHeader *ring = writer->ring;
    STORE(ring->serial, LOAD(ring->serial) + 1);
    STORE(ring->exited, false);
    writer->introduced = false;
    forget_open_spans(writer);
    note_own_name(writer);
}

static Writer *claim_writer(void) {
    uint32_t tid = gettid();
    Writer *writer = writer_from_another_copy(tid);
    if (writer)
        return writer;

    if (!LOAD(home->state.exited))
        probe_one_suspect();
    writer = reuse_writer(tid) ?: new_writer();
    if (!writer)
        return NULL;
    writer->tid = tid;
    writer->seen = writer->seen_fast = SEEN_NOTHING;
    writer->busy = 0;
    writer->prepared = writer->cannot_grow = false;
    STORE(writer->exited, false);
    if (has_current_ring(writer))
        start_in_ring(writer);
    if (has_exit_key)
        pthread_setspecific(exit_key, writer);
    return writer;
}

/* A live thread gives up its ring in an old arena at its next event.
 * Nothing else would free a dead thread's. */
static void unmap_old_rings_of_dead_threads(void) {
    for (Writer *writer = LOAD(home->state.exited); writer; writer = writer->next_exited)
        if (writer->ring && !has_current_ring(writer) && thread_is_gone(writer, 0))
            ring_unmap(writer);
}

Writer *thread_equip(void) {
    /* A vforked child would claim a writer under its own tid, in the parent's memory. */
    errno = ECHILD;
    if (home->state.pid != getpid())
        return NULL;
    if (!is_this_process(this_thread.writer))
        this_thread.writer = claim_writer();

    Writer *writer = this_thread.writer;
    if (!writer || has_current_ring(writer))
        return writer;
    ring_unmap(writer);
    if (home->state.arena.n_rings == 0)
        unmap_old_rings_of_dead_threads();
    if (!ring_create(writer)) {
        state_note_failure(errno);
        writer->n_until_retry = N_EVENTS_BETWEEN_RING_ATTEMPTS;
        return NULL;
    }
    start_in_ring(writer);
    return writer;
}
