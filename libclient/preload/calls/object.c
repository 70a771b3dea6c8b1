#include "libclient/preload/calls/object.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "libclient/preload/calls/memory.h"
#include "libclient/preload/calls/plan.h"

Object *_Atomic objects;
const Object *program_libc;

const Object *object_at(uintptr_t address) {
    const Object *object = objects;
    while (object && (object->closed || !range_holds(object->code, address)))
        object = object->next;
    return object;
}

ElfW(Dyn) * object_entry(const Object *object, ElfW(Sxword) tag) {
    for (ElfW(Dyn) *entry = object->map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

/* The dynamic linker adds the base to these entries only where the section is writable. */
const void *object_table(const Object *object, ElfW(Sxword) tag) {
    const ElfW(Dyn) *entry = object_entry(object, tag);
    if (!entry || entry->d_un.d_ptr == 0)
        return NULL;
    bool has_base = object_segment(object, PT_DYNAMIC, PF_W, 0).size > 0;
    return (const void *)(entry->d_un.d_ptr + (has_base ? 0 : object->map->l_addr));
}

Range object_segment(const Object *object, ElfW(Word) type, ElfW(Word) flags, uintptr_t address) {
    for (int i = 0; i < object->n_segments; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        Range range = { object->map->l_addr + segment->p_vaddr, segment->p_memsz };
        if (segment->p_type == type && (segment->p_flags & flags) == flags &&
            (address == 0 || range_holds(range, address)))
            return range;
    }
    return (Range){ 0 };
}

uintptr_t object_function(const Object *object, const char *name) {
    const uint32_t *table = object_table(object, DT_GNU_HASH);
    if (!table || table[0] == 0)
        return 0;
    const ElfW(Sym) *symbols = object_table(object, DT_SYMTAB);
    const char *names = object_table(object, DT_STRTAB);
    uint32_t n_buckets = table[0], first_hashed = table[1], n_bloom_words = table[2];
    const uint32_t *buckets = table + 4 + 2 * n_bloom_words, *chains = buckets + n_buckets;

    for (uint32_t i = buckets[gnu_hash(name) % n_buckets]; i != 0;
         i = chains[i - first_hashed] & 1 ? 0 : i + 1)
        if (symbol_is_function(&symbols[i]) && strcmp(names + symbols[i].st_name, name) == 0)
            return object->map->l_addr + symbols[i].st_value;
    return 0;
}

static Range code_of(const Object *object) {
    Range code = object_segment(object, PT_LOAD, PF_X, 0);
    for (int i = 0; i < object->n_segments; i++) {
        const ElfW(Phdr) *segment = &object->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            code.size = object->map->l_addr + segment->p_vaddr + segment->p_memsz - code.start;
    }
    return code;
}

static Object *find_or_add(const char *path, const char *soname) {
    for (Object *object = objects; object; object = object->next)
        if (object->closed && strcmp(object->path, path) == 0 && strcmp(object->soname, soname) == 0)
            return object;

    Object *object = allocate(sizeof(Object) + strlen(path) + strlen(soname) + 2);
    if (!object)
        return NULL;
    object->path = (char *)(object + 1);
    object->soname = stpcpy(object->path, path) + 1;
    stpcpy(object->soname, soname);
    object->closed = true;
    object->next = objects;
    objects = object;
    return object;
}

static void identify_file(Object *object) {
    char path[PATH_MAX];
    struct stat file;
    if (!realpath(object->path[0] ? object->path : "/proc/self/exe", path) || stat(path, &file) < 0)
        return;
    if (!object->file && (object->file = allocate(strlen(path) + 1)))
        stpcpy(object->file, path);
    object->file_size = file.st_size;
    object->file_time = file.st_mtime;
}

Object *object_open(struct link_map *map) {
    Object image = { .map = map };
    image.n_segments = dlinfo(map, RTLD_DI_PHDR, &image.segments);
    const ElfW(Dyn) *soname = object_entry(&image, DT_SONAME);
    const char *names = object_table(&image, DT_STRTAB);
    Object *object =
        find_or_add(map->l_name, soname && names ? names + soname->d_un.d_val : basename(map->l_name));
    if (!object)
        return NULL;

    object->map = map;
    object->base = map->l_addr;
    object->segments = image.segments;
    object->n_segments = image.n_segments;
    object->code = code_of(object);
    object->is_libc = strcmp(object->soname, LIBC_SO) == 0;
    object->wraps_libc = strcmp(object->soname, "libtraced-exec.so") == 0;
    /* The dynamic linker's own functions do not all follow the calling convention. */
    object->traced = strcmp(object->soname, LD_SO) != 0 && plan_names_library(object->path, object->soname);
    if (plan->n_frames > 0)
        identify_file(object);
    object->closed = false;
    return object;
}
