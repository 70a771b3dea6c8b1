#include "libclient/preload/calls/rebind.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "libclient/preload/calls/hook.h"
#include "libclient/preload/calls/memory.h"

#ifdef __x86_64__
#define RELOCATES_ADDRESS(type) ((type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_64)
#else
#define RELOCATES_ADDRESS(type) ((type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_ABS64)
#endif

/* A Patcher writes to an object, and makes its RELRO pages writable at the first write that needs it. */
typedef struct Patcher {
    const Object *object;
    Range relro;
    bool is_writable;
} Patcher;

static Range relro_pages(const Object *object) {
    Range relro = object_segment(object, PT_GNU_RELRO, 0, 0);
    uintptr_t mask = ~(getauxval(AT_PAGESZ) - 1), start = relro.start & mask;
    return (Range){ start, ((relro.start + relro.size) & mask) - start };
}

static void write_word(Patcher *patcher, uintptr_t address, uintptr_t word) {
    if (object_segment(patcher->object, PT_LOAD, PF_W, address).size == 0)
        return;
    if (range_holds(patcher->relro, address) && !patcher->is_writable) {
        if (mprotect((void *)patcher->relro.start, patcher->relro.size, PROT_READ | PROT_WRITE) < 0)
            return;
        patcher->is_writable = true;
    }
    memcpy((void *)address, &word, sizeof(word));
}

/* Some of libc's functions, such as time(), resolve to the kernel's code. */
static bool is_vdso(const Object *object) {
    return strcmp(object->soname, "linux-vdso.so.1") == 0;
}

static const Object *hooked_object_at(uintptr_t address) {
    const Object *object = object_at(address);
    if (object && (object->wraps_libc || is_vdso(object)))
        return program_libc;
    return object && (object->traced || object->is_libc) ? object : NULL;
}

static void rebind_slot(Patcher *patcher, uintptr_t slot, const ElfW(Sym) * symbol, const char *name) {
    uintptr_t target;
    memcpy(&target, (const void *)slot, sizeof(target));
    const Object *owner = hooked_object_at(target);
    /* A reference has no type if its object was linked without the library. */
    if (!owner || !(symbol_is_function(symbol) || object_function(owner, name)))
        return;
    uintptr_t stub =
        hook_function(owner, name, target, HOOK_IS_ADDRESS | (owner->traced ? HOOK_RECORDED : 0));
    if (stub != target)
        write_word(patcher, slot, stub);
}

/* The library's references to itself are redone too: it may compare them with an address that it is given. */
static void rebind_addresses(Patcher *patcher) {
    const Object *object = patcher->object;
    const ElfW(Rela) *relocations = object_table(object, DT_RELA);
    const ElfW(Sym) *symbols = object_table(object, DT_SYMTAB);
    const char *names = object_table(object, DT_STRTAB);
    const ElfW(Dyn) *size = object_entry(object, DT_RELASZ), *n_relative = object_entry(object, DT_RELACOUNT);
    if (!relocations || !size)
        return;

    for (size_t i = n_relative ? n_relative->d_un.d_val : 0; i < size->d_un.d_val / sizeof(*relocations);
         i++) {
        const ElfW(Rela) *relocation = &relocations[i];
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
        if (RELOCATES_ADDRESS(ELF64_R_TYPE(relocation->r_info)) && relocation->r_addend == 0 &&
            (symbol_is_function(symbol) || ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE))
            rebind_slot(patcher, object->map->l_addr + relocation->r_offset, symbol, names + symbol->st_name);
    }
}

static void rebind(Object *object) {
    Patcher patcher = { object, relro_pages(object) };
    if (object->real_init)
        write_word(&patcher, (uintptr_t)&object_entry(object, DT_INIT)->d_un.d_ptr, object->real_init);
    rebind_addresses(&patcher);
    if (patcher.is_writable)
        mprotect((void *)patcher.relro.start, patcher.relro.size, PROT_READ);
    object->real_init = 0;
    object->awaits_rebinding = false;
}

void rebind_waiting(void) {
    for (Object *object = objects; object; object = object->next)
        if (!object->closed && object->awaits_rebinding)
            rebind(object);
}

void rebind_without_init(void) {
    for (Object *object = objects; object; object = object->next)
        if (!object->closed && object->awaits_rebinding && !object->real_init)
            rebind(object);
}

/*
 * No audit function runs between the relocation of an object from dlopen() and its constructors. DT_INIT
 * does, so it is pointed at a hook that rebinds the object first.
 */
void rebind_before_constructors(Object *object) {
    ElfW(Dyn) *init = object_entry(object, DT_INIT);
    object->real_init = 0;
    if (!init || object_segment(object, PT_DYNAMIC, PF_W, 0).size == 0)
        return;
    uintptr_t base = object->map->l_addr;
    object->real_init = init->d_un.d_ptr;
    init->d_un.d_ptr = hook_function(object, "_init", base + object->real_init, HOOK_INITIALISES) - base;
}
