/*
 * The arena is cut from front to back and never reused. The program may close any descriptor, so the library
 * keeps a mapping of the first free page, the frontier, and grows that mapping with mremap(). A new arena
 * replaces the old one after a fork or the loss of the descriptor. It maps its control page and names over
 * the old addresses, because macros and sites hold pointers to them.
 */
#include "libclient/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ipc/clock.h"
#include "libclient/host/memory_bound.h"
#include "libclient/host/surroundings.h"

/*
 * This is the last number in a new process's descriptor table. A higher one would grow the table, which takes
 * milliseconds in a process with threads.
 */
#define PREFERRED_FD 63
#define LOWEST_FD 15 /* a program with fewer descriptors has none to spare */
/* Under RLIMIT_AS, rings may take this fraction of the address space. */
#define ADDRESS_SPACE_SHARE 16
#define MIN_UNITS_AHEAD 2
#define MAX_UNITS_AHEAD 15

bool arena_has_descriptor(void) {
    const Arena *arena = &home->state.arena;
    struct stat status;
    return arena->fd >= 0 && fstat(arena->fd, &status) == 0 && status.st_dev == arena->device &&
           status.st_ino == arena->inode;
}

void arena_keep_descriptor(int fd) {
    Arena *arena = &home->state.arena;
    struct stat status;
    if (fstat(fd, &status) == 0) {
        arena->fd = -1;
        for (int lowest = PREFERRED_FD; arena->fd < 0 && lowest >= LOWEST_FD; lowest /= 2)
            arena->fd = fcntl(fd, F_DUPFD_CLOEXEC, lowest);
        arena->device = status.st_dev;
        arena->inode = status.st_ino;
    }
    close(fd);
}

void arena_close_descriptor(void) {
    if (arena_has_descriptor())
        close(home->state.arena.fd);
    home->state.arena.fd = -1;
}

/* Whoever answered in the control page has been trusted with an arena before. */
static void remember_daemon(void) {
    home->state.listener.daemon_uid = LOAD(home->control.daemon_uid) ?: home->state.listener.daemon_uid;
}

void arena_detach(void) {
    Arena *arena = &home->state.arena;
    remember_daemon();
    arena_close_descriptor();
    if (arena->attached && mmap(&home->control, ARENA_UNIT, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        return;
    arena->attached = false;
    STORE(home->control.gate, GATE_ORPHAN);
}

static size_t soft_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

/*
 * Growing the mapping of the first free page needs no descriptor. It also inherits that page's freedom from
 * mlockall(), so a ring never counts against RLIMIT_MEMLOCK.
 */
static bool map_ahead(Arena *arena, size_t n_needed) {
    size_t page_size = home->state.page_size;
    size_t allowed = (ARENA_MIN_SIZE + soft_limit(RLIMIT_AS) / ADDRESS_SPACE_SHARE) / ARENA_UNIT;
    size_t end = allowed < arena->max_units ? allowed : arena->max_units - 1;
    if (arena->n_units + n_needed > end) {
        bool is_file_limited = end < allowed && arena->max_units * ARENA_UNIT < ARENA_MAX_SIZE;
        errno = is_file_limited ? EFBIG : ENOMEM;
        return false;
    }

    /* mremap() takes longer than all the rest of a thread's first event, so map for the next threads too. */
    size_t n_wanted = n_needed + MIN(MIN_UNITS_AHEAD + arena->n_rings, MAX_UNITS_AHEAD);
    size_t n_mapped = MIN(n_wanted, end - arena->n_units),
           old_size = arena->n_mapped * ARENA_UNIT + page_size;
    char *old = arena->frontier;
    /* The child of a fork at this moment must not unmap an address that is no longer ours. */
    arena->frontier = NULL;
    munlock(old, old_size);
    char *grown = mremap(old, old_size, n_mapped * ARENA_UNIT + page_size, MREMAP_MAYMOVE);
    if (grown != MAP_FAILED)
        arena->n_mapped = n_mapped;
    KEEP_ORDER();
    arena->frontier = grown == MAP_FAILED ? old : grown;
    return grown != MAP_FAILED;
}

/* A page that the kernel refuses here would have been a SIGBUS at its first use. */
static bool back_pages(void *start, size_t size) {
    if (!home->state.backs_pages || madvise(start, size, MADV_POPULATE_WRITE) == 0 || errno == EINVAL)
        return true;
    madvise(start, size, MADV_REMOVE);
    errno = ENOMEM;
    return false;
}

static void *cut(Arena *arena, size_t size, uint32_t *ret_unit) {
    size_t n = size / ARENA_UNIT;
    if ((n > arena->n_mapped && !map_ahead(arena, n)) || !back_pages(arena->frontier, size))
        return NULL;
    *ret_unit = arena->n_units;
    arena->n_units += n;
    arena->n_mapped -= n;
    KEEP_ORDER();
    arena->frontier += size;
    return arena->frontier - size;
}

void *arena_allocate(size_t size, uint32_t *ret_unit) {
    void *piece = cut(&home->state.arena, size, ret_unit);
    /* relaxed: the daemon reads the count after acquiring something that refers to the piece. */
    STORE(home->control.n_units, home->state.arena.n_units);
    return piece;
}

static int create_file(Arena *arena) {
    /* A file past RLIMIT_FSIZE would raise SIGXFSZ. */
    size_t size = soft_limit(RLIMIT_FSIZE) < ARENA_MAX_SIZE ? soft_limit(RLIMIT_FSIZE) : ARENA_MAX_SIZE;
    if (size < ARENA_MIN_SIZE)
        return -EFBIG;
    arena->max_units = size / ARENA_UNIT;

    int fd = memfd_create("traced", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    if (ftruncate(fd, (off_t)(arena->max_units * ARENA_UNIT)) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        arena->frontier = mmap(NULL, home->state.page_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (arena->frontier != MAP_FAILED)
            return fd;
    }
    int r = errno == EAGAIN ? -ENOMEM : -errno;
    close(fd);
    return r;
}

/* `record` passes its settings in the environment, because they must hold before the daemon answers. */
static void fill_control_page(ControlPage *page) {
    uint64_t limit = number_from_environment("TRACED_RING_BYTES");
    STORE(page->ring_limit, limit >= RING_MIN_LIMIT && limit <= RING_MAX_LIMIT ? limit : RING_DEFAULT_LIMIT);
    STORE(page->max_wait_ms, number_from_environment("TRACED_LOSSLESS") ? RING_DEFAULT_WAIT_MS : 0);
    STORE(page->gate, GATE_ORPHAN);
    STORE(page->epoch, LOAD(home->control.epoch) + 1);
    STORE(page->stack_epoch, LOAD(home->state.stack_epoch) + 1);
    STORE(page->resumed_at, LOAD(home->control.resumed_at));
    /* The names bring their filter results along, and a fresh epoch expires them. */
    STORE(page->filter_epoch, (uint32_t)(monotonic_ns() / 1000) | 1);
}

static int move_over(void *piece, size_t size, void *address) {
    return mremap(piece, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, address) == MAP_FAILED ? -errno : 0;
}

/* Sites remember the addresses of their entries, so each segment's copy takes its place. */
static int move_names(Arena *arena, ControlPage *page) {
    State *state = &home->state;
    size_t n_left = (size_t)LOAD(state->n_name_slots) * NAME_ALIGN;
    for (int i = 0; i < NAMES_MAX_SEGMENTS && LOAD(state->segments[i]); i++) {
        uint32_t unit;
        char *copy = cut(arena, ARENA_UNIT, &unit);
        if (!copy)
            return -errno;
        size_t n = n_left < ARENA_UNIT ? n_left : ARENA_UNIT;
        memcpy(copy, LOAD(state->segments[i]), n);
        n_left -= n;
        STORE(page->segments[i], unit);

        int r = move_over(copy, ARENA_UNIT, LOAD(state->segments[i]));
        if (r < 0)
            return r;
    }
    return 0;
}

static int take_over(Arena *arena) {
    uint32_t unit;
    ControlPage *page = cut(arena, ARENA_UNIT, &unit);
    if (!page)
        return -errno;
    fill_control_page(page);
    int r = move_names(arena, page);
    STORE(page->n_units, arena->n_units);
    if (r == 0) {
        /* The generation changes first,
         * so that a thread that sees the new page knows that its ring is old. */
        atomic_fetch_add(&home->state.arena.generation, 1);
        /* Likewise, the child of another thread's fork must know that the page is not its own. */
        bool was_attached = home->state.arena.attached;
        home->state.arena.attached = true;
        r = move_over(page, ARENA_UNIT, &home->control);
        home->state.arena.attached = was_attached || r == 0;
    }
    if (r < 0)
        munmap(page, ARENA_UNIT);
    return r;
}

static void unmap_frontier(Arena *arena) {
    char *frontier = arena->frontier;
    arena->frontier = NULL;
    if (frontier)
        munmap(frontier, arena->n_mapped * ARENA_UNIT + home->state.page_size);
}

int arena_create(void) {
    State *state = &home->state;
    Arena fresh = { 0 };
    int fd = create_file(&fresh);
    if (fd < 0)
        return fd;
    if (LOAD(state->arena.generation) == 0)
        state->backs_pages = kernel_forbids_overcommit();
    if (state->spare_memory == 0)
        memory_bound_measure();
    remember_daemon();

    /* seq_cst, as in names_find(): either that thread sees the flag, or this one sees its count. */
    atomic_store(&home->live.names_moving, true);
    int r = atomic_load(&home->live.n_naming) > 0 ? -EAGAIN : take_over(&fresh);
    atomic_store(&home->live.names_moving, false);

    unmap_frontier(r < 0 ? &fresh : &state->arena);
    if (r < 0) {
        close(fd);
        return r;
    }
    state->uses_counter = kernel_trusts_counter(state->uses_counter);
    state->arena.fd = -1;
    state->arena.n_units = fresh.n_units;
    state->arena.max_units = fresh.max_units;
    state->arena.n_mapped = fresh.n_mapped;
    KEEP_ORDER();
    state->arena.frontier = fresh.frontier;
    state->arena.n_rings = 0;
    return fd;
}
