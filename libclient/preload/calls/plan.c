#include "libclient/preload/calls/plan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

const PlanHeader *plan;
struct traced_site *plan_key_sites;

static const PlanHeader *map_plan(int fd) {
    struct stat file;
    if (fstat(fd, &file) < 0 || file.st_size < (off_t)sizeof(PlanHeader))
        return NULL;
    PlanHeader *header = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (header == MAP_FAILED)
        return NULL;
    if (header->magic == CALL_PLAN_MAGIC && header->size == file.st_size)
        return header;
    munmap(header, file.st_size);
    return NULL;
}

bool plan_load(void) {
    const char *path = secure_getenv(CALL_PLAN_VARIABLE);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    plan = map_plan(fd);
    close(fd);
    if (!plan)
        return false;

    plan_key_sites = mmap(NULL, (plan->keys.length + 1) * sizeof(struct traced_site), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (plan_key_sites == MAP_FAILED)
        plan = NULL;
    return plan;
}

static int compare_name(const void *name, const void *function) {
    return strcmp(name, plan_at(((const PlanFunction *)function)->name));
}

const PlanFunction *plan_function(const char *name) {
    return bsearch(name, plan_at(plan->functions.offset), plan->functions.length, sizeof(PlanFunction),
                   compare_name);
}

static bool is_same_file(const char *first, const char *second) {
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool plan_names_library(const char *path, const char *soname) {
    const uint32_t *libraries = plan_at(plan->libraries.offset);
    for (uint32_t i = 0; i < plan->libraries.length; i++) {
        const char *wanted = plan_at(libraries[i]);
        if (wanted[0] == '/'
                ? is_same_file(wanted, path)
                : soname_starts_with(soname, wanted) || soname_starts_with(basename(path), wanted))
            return true;
    }
    return false;
}
