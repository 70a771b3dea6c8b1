/*
 * An address is resolved in three steps: the dynamic linker names the loaded object, the object's table (read
 * once, by the helper) gives the row, and the row's Function goes into a direct-mapped cache. Hooks read the
 * cache and the list of objects without a lock. The lock is taken only to read a new table.
 */
#include "libclient/preload/functions/objects.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libclient/bindings.h"
#include "libclient/preload/functions/helper.h"
#include "libclient/preload/functions/imports.h"

/*
 * An Object holds one file's functions. It outlives a dlclose, and is used again if the same file is loaded.
 */
typedef struct Object {
    struct Object *next;
    _Atomic(void *) start; /* NULL while it is not loaded */
    _Atomic uint64_t name_hash;
    struct stat file;
    const FunctionTable *table;
    Function functions[]; /* one for each row, filled when it is first called */
} Object;

_Atomic(Function *) function_cache[N_CACHED_FUNCTIONS];
static _Atomic(Object *) objects;
static _Atomic unsigned n_unloading;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const FunctionTable empty_table;

static uint64_t hash_name(const struct dl_find_object *loaded) {
    uint64_t hash = 0;
    for (const char *c = loaded->dlfo_link_map->l_name; *c; c++)
        hash = hash * 1000003 + (uint8_t)*c;
    return hash;
}

/*
 * The name is compared too, because another thread's dlclose may have freed the address and not yet returned.
 */
static Object *known_object(const struct dl_find_object *loaded) {
    for (Object *object = objects; object; object = object->next)
        if (object->start == loaded->dlfo_map_start && object->name_hash == hash_name(loaded))
            return object;
    return NULL;
}

/*
 * Finds the file's path in /proc, because the dynamic linker's name may be relative to a folder that the
 * program has left. The caller holds the lock, which guards the buffer.
 */
static const char *mapped_path(const void *start) {
    static char text[2 * PATH_MAX];
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;

    const char *path = NULL;
    ssize_t n_held = 0, n_read;
    while (!path && (n_read = read(fd, text + n_held, sizeof(text) - n_held)) > 0) {
        char *line = text, *end = text + n_held + n_read;
        for (char *newline; !path && (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            path = strtoull(line, NULL, 16) == (uintptr_t)start ? strchr(line, '/') : NULL;
        }
        n_held = end - line;
        if (!path)
            memmove(text, line, n_held);
    }
    close(fd);
    return path;
}

static Object *unloaded_object_of(const struct stat *file) {
    for (Object *object = objects; object; object = object->next)
        if (!object->start && object->file.st_dev == file->st_dev && object->file.st_ino == file->st_ino &&
            memcmp(&object->file.st_ctim, &file->st_ctim, sizeof(file->st_ctim)) == 0)
            return object;
    return NULL;
}

static Object *new_object(const struct stat *file, const FunctionTable *table) {
    Object *object = mmap(NULL, sizeof(Object) + table->n_rows * sizeof(Function), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (object == MAP_FAILED)
        return NULL;
    object->file = *file;
    object->table = table;
    object->next = objects;
    objects = object;
    return object;
}

static const FunctionTable *read_table(int fd, const char *path) {
    const FunctionTable *table = fd >= 0 ? helper_read_table(fd, path) : NULL;
    if (table)
        return table;
    char text[256];
    snprintf(text, sizeof(text), "the functions of %.100s are named by address, because %s", basename(path),
             fd < 0 ? "its file is gone or unreadable"
                    : "the process could not run function-names to read its symbols");
    traced_warn(text);
    return &empty_table;
}

/* The path of a file that was replaced ends in " (deleted)", so its successor is never read in its place. */
static Object *read_object(const struct dl_find_object *loaded) {
    const char *name = loaded->dlfo_link_map->l_name, *path = mapped_path(loaded->dlfo_map_start) ?: name;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && !name[0])
        fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

    struct stat file = { 0 };
    bool is_readable = fd >= 0 && fstat(fd, &file) == 0;
    Object *object = unloaded_object_of(&file);
    if (!object)
        object = new_object(&file, read_table(is_readable ? fd : -1, path));
    if (fd >= 0)
        close(fd);
    if (object) {
        object->name_hash = hash_name(loaded);
        object->start = loaded->dlfo_map_start;
    }
    return object;
}

static Object *object_of(const struct dl_find_object *loaded) {
    Object *object = known_object(loaded);
    if (object)
        return object;

    int saved_errno = errno, cancel_state;
    sigset_t all, saved_signals;
    sigfillset(&all);
    sigdelset(&all, SIGSYS); /* blocked, a seccomp trap would kill instead of reaching its handler */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_sigmask(SIG_BLOCK, &all, &saved_signals);
    pthread_mutex_lock(&lock);
    object = known_object(loaded) ?: read_object(loaded);
    pthread_mutex_unlock(&lock);
    pthread_sigmask(SIG_SETMASK, &saved_signals, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return object;
}

static int compare_with_row(const void *address, const void *row) {
    uint64_t wanted = *(const uint64_t *)address, found = ((const FunctionRow *)row)->address;
    return (wanted > found) - (wanted < found);
}

/* Threads that race here store the same values. */
static Function *function_of_row(Object *object, const FunctionRow *row, uintptr_t address) {
    Function *function = &object->functions[row - object->table->rows];
    if (atomic_load(&function->address) != address) {
        const char *texts = (const char *)object->table;
        function->site.kind = TRACED_SITE_FUNCTION;
        function->site.category = "function";
        function->site.name = texts + row->name;
        function->site.file = row->file ? texts + row->file : NULL;
        function->site.line = row->line;
        function->size = row->size;
        function->address = address;
    }
    return function;
}

static Function *name_by_offset(UnnamedFunction *unnamed, const char *path, uint64_t offset) {
    snprintf(unnamed->name, sizeof(unnamed->name), "%.64s+%#" PRIx64, basename(path), offset);
    unnamed->function =
        (Function){ .site = { .kind = TRACED_SITE_FUNCTION, .category = "function", .name = unnamed->name } };
    return &unnamed->function;
}

Function *function_find(uintptr_t address, UnnamedFunction *unnamed) {
    struct dl_find_object loaded;
    if (_dl_find_object((void *)address, &loaded) != 0)
        return name_by_offset(unnamed, "", address);

    const struct link_map *map = loaded.dlfo_link_map;
    uint64_t linked = address - map->l_addr;
    Object *object = object_of(&loaded);
    const FunctionTable *table = object ? object->table : &empty_table;
    const FunctionRow *row = bsearch(&linked, table->rows, table->n_rows, sizeof(*row), compare_with_row);
    if (!object || !row)
        return name_by_offset(unnamed, map->l_name[0] ? map->l_name : program_invocation_name, linked);

    Function *function = function_of_row(object, row, address);
    /* release: the site is whole before the cache leads to it */
    if (n_unloading == 0)
        atomic_store_explicit(function_cache_slot(address), function, memory_order_release);
    return function;
}

static void reset_after_fork(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/*
 * Reading the tables before main() delays no span, and precedes any chroot or seccomp filter of the
 * program's.
 */
void objects_prepare(void) {
    pthread_atfork(NULL, NULL, reset_after_fork);
    helper_locate();
    struct dl_find_object self, loaded;
    if (_dl_find_object(function_cache, &self) != 0)
        return;
    const struct link_map *map = self.dlfo_link_map;
    while (map->l_prev)
        map = map->l_prev;
    for (; map; map = map->l_next)
        if (map != self.dlfo_link_map && imports_hook(map) && traced_enabled() &&
            _dl_find_object(map->l_ld, &loaded) == 0)
            object_of(&loaded);
}

void objects_begin_unload(void) {
    n_unloading++;
    if (objects)
        for (size_t i = 0; i < N_CACHED_FUNCTIONS; i++)
            if (LOAD(function_cache[i]))
                STORE(function_cache[i], NULL);
}

void objects_end_unload(void) {
    for (Object *object = objects; object; object = object->next) {
        struct dl_find_object loaded;
        void *start = object->start;
        if (start && (_dl_find_object(start, &loaded) != 0 || loaded.dlfo_map_start != start ||
                      hash_name(&loaded) != object->name_hash))
            atomic_compare_exchange_strong(&object->start, &start, NULL);
    }
    n_unloading--;
}
