/*
 * The table is a list of hash tables, each twice the size of the one before. An id can lie only in one bucket
 * of each level, and a bucket's keys fill one cache line. A new task takes the first free slot, so memory
 * follows the number of tasks that exist at once. Nothing ever moves, which is why readers need no lock and a
 * fork at any moment leaves the child a valid table.
 */
#include "libclient/task_table.h"

#include <errno.h>
#include <sys/mman.h>

#include "libclient/host/memory_bound.h"

static size_t level_size(int level) {
    return n_slots(level) * (sizeof(uint64_t) + sizeof(Task));
}

static void *map_private(size_t size) {
    int saved_errno = errno;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED)
        munlock(memory, size); /* after mlockall(), the program needs its RLIMIT_MEMLOCK */
    errno = saved_errno;
    return memory == MAP_FAILED ? NULL : memory;
}

static _Atomic uint64_t *map_level(int level) {
    State *state = &home->state;
    if (level == TASK_LEVELS || holds_state_lock || LOAD(state->tasks_are_capped))
        return NULL;
    HOLD_STATE_LOCK();
    if (keys_of(level))
        return keys_of(level);
    /* The levels before this one add up to its own size. */
    bool is_allowed =
        level == 0 || memory_bound_allows(level_size(level), level_size(level), NEED_FIRST_EXTENT);
    _Atomic uint64_t *keys = is_allowed ? map_private(level_size(level)) : NULL;
    STORE(state->tasks_are_capped, !keys && level > 0);
    /* release: a thread that finds the level finds it mapped */
    atomic_store_explicit(&state->task_levels[level], keys, memory_order_release);
    return keys;
}

static Task *claim_slot(_Atomic uint64_t *keys, int level, size_t slot, uint64_t expected, uint64_t id) {
    /* acquire: pairs with task_remove(), so the slot's last owner has finished with it */
    if (!atomic_compare_exchange_strong_explicit(&keys[slot], &expected, id ^ KEY_MASK, memory_order_acquire,
                                                 memory_order_relaxed))
        return NULL;
    Task *task = task_at(keys, level, slot);
    task->id = id;
    task->key = &keys[slot];
    task->context = (RingContext){ 0 };
    task->site = task->n_frames = 0;
    STORE(task->running_in, 0);
    STORE(task->ends_on_leave, false);
    return task;
}

/* Tasks that never end must not keep new ones out. An evicted task that runs again has lost its name and
 * spans. */
static Task *evict_for(uint64_t id, int level) {
    _Atomic uint64_t *keys = keys_of(level);
    size_t start = atomic_fetch_add_explicit(&home->state.n_evicted_tasks, 1, memory_order_relaxed);
    Task *task = NULL;
    for (size_t i = 0; i < BUCKET_SLOTS && !task; i++) {
        size_t slot = first_slot(id, level) + (start + i) % BUCKET_SLOTS;
        if (!LOAD(task_at(keys, level, slot)->running_in))
            task = claim_slot(keys, level, slot, LOAD(keys[slot]), id);
    }
    return task;
}

Task *task_add(uint64_t id, bool *ret_evicted) {
    int level = 0;
    for (_Atomic uint64_t *keys; id != KEY_MASK && (keys = keys_of(level) ?: map_level(level)); level++) {
        size_t first = first_slot(id, level);
        for (size_t slot = first; slot < first + BUCKET_SLOTS; slot++) {
            Task *task = LOAD(keys[slot]) == 0 ? claim_slot(keys, level, slot, 0, id) : NULL;
            if (task)
                return task;
        }
    }
    *ret_evicted = level > 0;
    return level > 0 ? evict_for(id, level - 1) : NULL;
}

void task_remove(Task *task) {
    /* release: pairs with claim_slot() */
    atomic_store_explicit(task->key, 0, memory_order_release);
}

RingFrame *task_frames(Task *task, size_t n) {
    if (LIKELY(n <= TASK_INLINE_FRAMES))
        return task->frames;
    if (!task->more_frames)
        task->more_frames = map_private(RING_MAX_FRAMES * sizeof(RingFrame));
    return task->more_frames;
}
