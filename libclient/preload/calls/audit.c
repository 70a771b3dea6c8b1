/*
 * The call tracer is an audit module of the dynamic linker; see rtld-audit(7). The linker reports each object
 * that it loads and each symbol that it binds, and this file answers with a stub (hook.h) wherever a call is
 * to be recorded. The module lives in a link namespace of its own, with its own libc, so nothing that it
 * calls is traced or touches the program's errno.
 */
#include "libclient/preload/calls/callers.h"
#include "libclient/preload/calls/enter.h"
#include "libclient/preload/calls/memory.h"
#include "libclient/preload/calls/rebind.h"

#define EXPORTED __attribute__((visibility("default")))

static bool started;
static void *(*program_calloc)(size_t count, size_t size);

#ifdef __x86_64__
/* The size of the widest vector register in bytes, which tells the assembly how much to save. */
int vector_size;

static void detect_vector_size(void) {
    __builtin_cpu_init();
    vector_size = __builtin_cpu_supports("avx512f") ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
}

static bool keeps_convention(__attribute__((unused)) const ElfW(Sym) * symbol) {
    return true;
}
#else
static void detect_vector_size(void) {
}

static bool keeps_convention(const ElfW(Sym) * symbol) {
    return !(symbol->st_other & STO_AARCH64_VARIANT_PCS);
}
#endif

/*
 * Without a plan the module stays loaded and idle. Refusing the version would make the dynamic linker unload
 * the module, and abort because it cannot.
 */
EXPORTED unsigned la_version(unsigned version) {
    detect_vector_size();
    if (plan_load())
        callers_prepare();
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

static void note_constants(const Object *program) {
    for (int i = 0; i < program->n_segments; i++) {
        const ElfW(Phdr) *segment = &program->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R)
            program_constants = (Range){ program->map->l_addr + segment->p_vaddr, segment->p_filesz };
    }
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie) {
    bool is_program = !objects;
    Object *object = plan ? object_open(map) : NULL;
    *cookie = (uintptr_t)object;
    if (!object)
        return LA_FLG_BINDFROM; /* for early_calloc() */
    if (is_program)
        note_constants(object);
    object->traced &= !is_program;
    if (object->is_libc && namespace == LM_ID_BASE) {
        program_libc = object;
        program_errno = (int *(*)(void))object_function(object, "__errno_location");
    }

    /* What the tracer's own libraries call is no part of the program. */
    if (strncmp(object->soname, "libtraced", strlen("libtraced")) == 0) {
        object->traced = false;
        return object->wraps_libc ? LA_FLG_BINDTO : 0;
    }
    object->awaits_rebinding = true;
    if (started)
        rebind_before_constructors(object);
    return LA_FLG_BINDFROM | (object->traced || object->is_libc ? LA_FLG_BINDTO : 0);
}

/* Returns NULL for an object that la_objopen() never saw, whose cookie is its link map. */
static Object *object_of(const uintptr_t *cookie) {
    for (Object *object = objects; object; object = object->next)
        if ((uintptr_t)object == *cookie)
            return object;
    return NULL;
}

EXPORTED unsigned la_objclose(uintptr_t *cookie) {
    Object *object = object_of(cookie);
    if (object)
        object->closed = true;
    return 0;
}

/* The first LA_ACT_CONSISTENT comes after all relocation and before any constructor. */
EXPORTED void la_activity(__attribute__((unused)) uintptr_t *cookie, unsigned activity) {
    if (activity == LA_ACT_CONSISTENT && !started) {
        rebind_waiting();
        started = true;
    }
}

/*
 * With any auditor, glibc 2.36's dynamic linker calls the program's calloc() while it relocates itself,
 * before any constructor. A ThreadSanitizer that is linked into the program crashes on that. So the linker
 * gets this function instead. The one block that it asks for so early belongs to its own link map, and is
 * never freed.
 */
static void *early_calloc(size_t count, size_t size) {
    return started ? program_calloc(count, size) : allocate(count * size);
}

/* Before the program starts, only the dynamic linker looks up symbols, to find the program's allocator. */
static uintptr_t bind_for_linker(const char *name, uintptr_t function) {
    if (program_calloc || strcmp(name, "calloc") != 0)
        return function;
    program_calloc = (void *(*)(size_t, size_t))function;
    return (uintptr_t)early_calloc;
}

EXPORTED uintptr_t la_symbind64(Elf64_Sym *symbol, __attribute__((unused)) unsigned index, uintptr_t *from,
                                uintptr_t *to, unsigned *bind_flags, const char *name) {
    bool by_dlsym = *bind_flags & LA_SYMB_DLSYM;
    if (by_dlsym && !started)
        return bind_for_linker(name, symbol->st_value);
    if (by_dlsym && object_of(from) && object_of(from)->wraps_libc)
        return symbol->st_value;
    if (by_dlsym)
        rebind_without_init();

    const Object *owner = by_dlsym ? object_of(to) : (const Object *)*to;
    if (owner && owner->wraps_libc)
        owner = program_libc;
    if (!owner || !symbol_is_function(symbol) || !keeps_convention(symbol))
        return symbol->st_value;
    bool recorded = owner->traced && (by_dlsym || *from != *to);
    return hook_function(owner, name, symbol->st_value,
                         (by_dlsym ? HOOK_IS_ADDRESS : 0) | (recorded ? HOOK_RECORDED : 0));
}
