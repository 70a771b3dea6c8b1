/*
 * The kernel charges a ring's pages to the cgroup of the process that writes them, so rings that grow during
 * a burst could get a service killed. All the rings of a process together therefore keep within what it can
 * spare: half of the memory that is free under each limit above it, and at most a sixteenth of that limit,
 * which leaves room for the service's own growth. The page cache counts as free, because the kernel reclaims
 * it first.
 *
 * Only the writer knows that it is about to touch a page, and a stalled daemon is the very case in which
 * rings grow, so the daemon cannot enforce this bound.
 */
#include "libclient/host/memory_bound.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "ipc/clock.h"
#include "libclient/host/surroundings.h"

#define LIMIT_SHARE 16
#define FREE_SHARE 2
#define LEAST_SPARE (4 * ARENA_UNIT)
#define SPARE_IF_UNKNOWN ((uint64_t)128 << 20)
#define NO_LIMIT (UINT64_C(1) << 60) /* cgroup v1 shows the lack of a limit as a number above this */
#define MEASUREMENT_LIFE_NS 100000000
#define LARGE_EXTENT ((size_t)1 << 20)
#define MAX_FILE_NAME 32

/* The names that differ between the two versions of cgroups. */
typedef struct Hierarchy {
    const char *mark; /* comes before the path in /proc/self/cgroup */
    const char *root;
    const char *limit_files[2], *usage_file;
    const char *active_cache_key, *inactive_cache_key, *shared_key;
} Hierarchy;

static const Hierarchy hierarchies[] = {
    { ":memory:",
      "/sys/fs/cgroup/memory",
      { "memory.limit_in_bytes" },
      "memory.usage_in_bytes",
      "\ntotal_active_file ",
      "\ntotal_inactive_file ",
      "\ntotal_shmem " },
    { "0::",
      "/sys/fs/cgroup",
      { "memory.max", "memory.high" },
      "memory.current",
      "\nactive_file ",
      "\ninactive_file ",
      "\nshmem " },
};

typedef struct Cgroup {
    const Hierarchy *hierarchy;
    char *path; /* has room for a file's name after its `length` bytes */
    size_t length;
} Cgroup;

static const char *read_cgroup_file(const Cgroup *cgroup, const char *name) {
    cgroup->path[cgroup->length] = '/';
    memcpy(cgroup->path + cgroup->length + 1, name, strlen(name) + 1);
    return read_text_file(cgroup->path);
}

static uint64_t read_limit(const Cgroup *cgroup) {
    uint64_t lowest = NO_LIMIT;
    for (int i = 0; i < 2 && cgroup->hierarchy->limit_files[i]; i++) {
        uint64_t limit =
            number_after(read_cgroup_file(cgroup, cgroup->hierarchy->limit_files[i]), "", NO_LIMIT);
        lowest = MIN(lowest, limit);
    }
    return lowest;
}

static uint64_t count_processes(const Cgroup *cgroup) {
    uint64_t n = 0;
    for (const char *at = read_cgroup_file(cgroup, "cgroup.procs"); *at; at++)
        n += *at == '\n';
    return n;
}

static uint64_t less(uint64_t amount, uint64_t taken) {
    return amount - MIN(amount, taken);
}

/*
 * The workers of a service share one limit. Their rings are part of the cgroup's shared memory, so a process
 * takes only what that leaves. It may always take an equal share, since the shared memory could be the
 * service's own.
 */
static uint64_t spare_under(const Cgroup *cgroup, uint64_t limit, uint64_t n_processes, uint64_t used) {
    const Hierarchy *names = cgroup->hierarchy;
    uint64_t usage = number_after(read_cgroup_file(cgroup, names->usage_file), "", 0);
    const char *stat = read_cgroup_file(cgroup, "memory.stat");
    uint64_t cache =
        number_after(stat, names->active_cache_key, 0) + number_after(stat, names->inactive_cache_key, 0);
    uint64_t shared_by_others = less(number_after(stat, names->shared_key, 0), used);
    uint64_t spare = MIN(less(limit, less(usage, cache)) / FREE_SHARE, limit / LIMIT_SHARE);
    return MAX(spare / MAX(n_processes, 1), less(spare, shared_by_others));
}

static bool find_own_cgroup(Cgroup *ret) {
    static char path[PATH_MAX];
    const char *text = read_text_file("/proc/self/cgroup");
    for (size_t i = 0; i < sizeof(hierarchies) / sizeof(hierarchies[0]); i++) {
        const char *own = strstr(text, hierarchies[i].mark);
        if (!own)
            continue;
        own += strlen(hierarchies[i].mark);
        char *end = stpcpy(path, hierarchies[i].root);
        end = mempcpy(end, own, MIN(strcspn(own, "\n"), (size_t)(path + sizeof(path) - MAX_FILE_NAME - end)));
        *ret = (Cgroup){ &hierarchies[i], path, end - path - (end[-1] == '/') };
        return true;
    }
    return false;
}

/* A container may see its own cgroup at the root, under a path that is the host's.
 * Walking up finds it too. */
static uint64_t spare_in_cgroups(uint64_t used) {
    uint64_t lowest = NO_LIMIT, n_processes = 0;
    Cgroup cgroup;
    if (!find_own_cgroup(&cgroup))
        return NO_LIMIT;
    while (cgroup.length >= strlen(cgroup.hierarchy->root)) {
        uint64_t limit = read_limit(&cgroup);
        if (limit < NO_LIMIT) {
            n_processes = n_processes ?: count_processes(&cgroup);
            uint64_t spare = spare_under(&cgroup, limit, n_processes, used);
            lowest = MIN(lowest, spare);
        }
        cgroup.length = (char *)memrchr(cgroup.path, '/', cgroup.length) - cgroup.path;
    }
    return lowest;
}

static void measure(uint64_t used) {
    State *state = &home->state;
    uint64_t available_kib = number_after(read_text_file("/proc/meminfo"), "MemAvailable:", NO_LIMIT);
    uint64_t spare = spare_in_cgroups(used);
    if (available_kib < NO_LIMIT)
        spare = MIN(spare, available_kib * 1024 / FREE_SHARE);
    /* If nothing can be read any more, the last measurement stands. */
    if (spare < NO_LIMIT)
        state->spare_memory = MAX(spare, LEAST_SPARE);
    state->spare_memory_at_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
}

void memory_bound_measure(void) {
    measure(0);
}

/* Growth gets only half, so that a few busy threads cannot leave later threads without a ring. */
static uint64_t bound_for(RingNeed need) {
    uint64_t spare = home->state.spare_memory ?: SPARE_IF_UNKNOWN;
    return need == NEED_GROWTH ? spare / 2 : spare;
}

bool memory_bound_allows(size_t used, size_t size, RingNeed need) {
    bool is_old =
        clock_read_ns(CLOCK_MONOTONIC_COARSE) - home->state.spare_memory_at_ns > MEASUREMENT_LIFE_NS;
    /* Other processes may have taken the memory since, so a large grant always rests on a new measurement. */
    if (is_old || (size >= LARGE_EXTENT && used + size <= bound_for(need)))
        measure(used);
    return used + size <= bound_for(need);
}

void memory_bound_report(void) {
    STORE(home->control.memory_bound, bound_for(NEED_FIRST_EXTENT));
}
