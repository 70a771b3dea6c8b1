#include "libclient/preload/functions/imports.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <string.h>

#include "libclient/bindings.h"

#define HOOK_NAME "__cyg_profile_func_enter"

static uintptr_t dynamic_value(const ElfW(Dyn) * entry, ElfW(Sxword) tag) {
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

bool imports_hook(const struct link_map *map) {
    uintptr_t names = dynamic_value(map->l_ld, DT_STRTAB);
    /* The dynamic linker relocates this entry unless the section is read-only, as the vDSO's is. */
    if (names <= map->l_addr)
        return false;
    /* libc has the name too, for its own empty hooks. */
    return memmem((const void *)names, dynamic_value(map->l_ld, DT_STRSZ), HOOK_NAME, sizeof(HOOK_NAME)) &&
           strcmp(basename(map->l_name), LIBC_SO) != 0;
}

/* Returns what the hook's slot holds, if one of the table's relocations is for the hook. */
static void *bound_hook(const struct link_map *map, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag) {
    const ElfW(Rela) *relocations = (const void *)dynamic_value(map->l_ld, table_tag);
    const ElfW(Sym) *symbols = (const void *)dynamic_value(map->l_ld, DT_SYMTAB);
    const char *names = (const char *)dynamic_value(map->l_ld, DT_STRTAB);
    for (size_t i = dynamic_value(map->l_ld, size_tag) / sizeof(*relocations); i-- > 0;)
        if (strcmp(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, HOOK_NAME) == 0)
            return *(void **)(map->l_addr + relocations[i].r_offset);
    return NULL;
}

static const struct link_map *map_at(void *address) {
    struct dl_find_object found;
    return _dl_find_object(address, &found) == 0 ? found.dlfo_link_map : NULL;
}

void warn_if_hooks_bypassed(const struct link_map *map) {
    if (!imports_hook(map))
        return;
    const struct link_map *owner =
        map_at(bound_hook(map, DT_JMPREL, DT_PLTRELSZ) ?: bound_hook(map, DT_RELA, DT_RELASZ));
    /* A lazy slot that was never called still points into its own object. */
    if (!owner || owner == map || owner == map_at(_DYNAMIC))
        return;
    char text[384];
    snprintf(
        text, sizeof(text),
        "the functions of %.100s were not traced, because they call the hooks of %.100s; that happens under "
        "dlmopen() and RTLD_DEEPBIND. --probe traces them however they are loaded",
        basename(map->l_name), owner->l_name[0] ? basename(owner->l_name) : "the program");
    traced_warn(text);
}

/* The first object is the program, whose DT_DEBUG leads to the list of namespaces. */
static int check_namespaces(struct dl_phdr_info *program, __attribute__((unused)) size_t size,
                            __attribute__((unused)) void *context) {
    const struct r_debug_extended *namespace = NULL;
    for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_DYNAMIC)
    namespace = (void *)dynamic_value((void *)(program->dlpi_addr + segment->p_vaddr), DT_DEBUG);
    for (; namespace; namespace = namespace->base.r_version >= 2 ? namespace->r_next : NULL)
        for (const struct link_map *map = namespace->base.r_map; map; map = map->l_next)
            warn_if_hooks_bypassed(map);
    return 1;
}

/*
 * dl_iterate_phdr() lists one namespace only, but holds the lock that keeps the lists of all of them still.
 */
void warn_of_all_bypassed_hooks(void) {
    dl_iterate_phdr(check_namespaces, NULL);
}
