/*
 * Hooks are kept in a hash table by name, and are never freed. Lazy binding may happen in any thread and in
 * signal handlers, so nothing here takes a lock.
 */
#include "libclient/preload/calls/hook.h"

#include <stdatomic.h>

#include "ipc/arena.h"
#include "libclient/preload/calls/memory.h"

#define N_BUCKETS 4096
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

_Static_assert(offsetof(Hook, target) == HOOK_TARGET && offsetof(Hook, gate) == HOOK_GATE, "see layout.h");

extern const char stubs[] __attribute__((visibility("hidden")));
Hook *stub_hooks[N_STUBS];
_Atomic bool hooks_ran_out;

static _Atomic(Hook *) buckets[N_BUCKETS];
static _Atomic uint32_t n_stubs;

static const struct {
    const char *name;
    HookFlags flags;
} special_functions[] = {
    { "dlopen", HOOK_ENTRY_ONLY | HOOK_ASKS_FOR_CALLER },
    { "dlmopen", HOOK_ENTRY_ONLY | HOOK_ASKS_FOR_CALLER },
    { "dlsym", HOOK_ENTRY_ONLY | HOOK_ASKS_FOR_CALLER },
    { "dlvsym", HOOK_ENTRY_ONLY | HOOK_ASKS_FOR_CALLER },
    { "dl_iterate_phdr", HOOK_ENTRY_ONLY | HOOK_ASKS_FOR_CALLER },
    { "dladdr", HOOK_TAKES_ADDRESS },
    { "dladdr1", HOOK_TAKES_ADDRESS },
    { "vfork", HOOK_ENTRY_ONLY | HOOK_SHARES_MEMORY },
};

/* Each of these returns the function whose name is its integer argument `name_place`. */
typedef struct LookUp {
    const char *name;
    unsigned name_place;
} LookUp;

static const LookUp look_ups[] = {
    { "vkGetInstanceProcAddr", 1 },
    { "vkGetDeviceProcAddr", 1 },
    { "eglGetProcAddress", 0 },
    { "glXGetProcAddress", 0 },
    { "glXGetProcAddressARB", 0 },
    { "alGetProcAddress", 0 },
    { "alcGetProcAddress", 1 },
    { "clGetExtensionFunctionAddress", 0 },
    { "clGetExtensionFunctionAddressForPlatform", 1 },
    { "glfwGetProcAddress", 0 },
    { "glfwGetInstanceProcAddress", 1 },
    { "SDL_GL_GetProcAddress", 0 },
};

/* These two lists leave out leading underscores. */
static const char *const entry_only[] = {
    "setjmp",
    "sigsetjmp",
    "longjmp",
    "siglongjmp",
    "longjmp_chk",
    "getcontext",
    "setcontext",
    "swapcontext",
    "clone",
    "backtrace",
    "libc_start_main",
    "exit",
    "Exit",
    "quick_exit",
    "abort",
    "pthread_exit",
    "cxa_throw",
    "cxa_rethrow",
    "Unwind_Resume",
    "Unwind_RaiseException",
    "Unwind_Backtrace",
    "Unwind_ForcedUnwind",
    "Unwind_Resume_or_Rethrow",
    "pthread_unwind_next",
};
/* Compilers insert calls to these functions, at times with a calling convention of their own. */
static const char *const never_hooked[] = {
    "mcount", "fentry__", "cyg_profile_func_enter", "cyg_profile_func_exit", "errno_location", "tls_get_addr",
};

static bool is_listed(const char *name, const char *const *list, size_t length) {
    name += strspn(name, "_");
    for (size_t i = 0; i < length; i++)
        if (strcmp(name, list[i]) == 0)
            return true;
    return false;
}

static HookFlags special_flags(const Object *object, const char *name) {
    for (size_t i = 0; object->is_libc && i < LENGTH(special_functions); i++)
        if (strcmp(name, special_functions[i].name) == 0)
            return special_functions[i].flags;
    return 0;
}

static const LookUp *find_look_up(const char *name) {
    for (size_t i = 0; i < LENGTH(look_ups); i++)
        if (strcmp(name, look_ups[i].name) == 0)
            return &look_ups[i];
    return NULL;
}

/*
 * Stands in for a function with HOOK_LOOKS_UP. It runs with no session too, since programs keep what they
 * get.
 */
static uintptr_t look_up(uintptr_t first, uintptr_t second, uintptr_t third, uintptr_t fourth,
                         uintptr_t fifth, const Hook *hook) {
    typedef uintptr_t Function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
    uintptr_t found = ((Function *)hook->address)(first, second, third, fourth, fifth);
    const char *name = (const char *)(find_look_up(hook->name)->name_place == 0 ? first : second);
    if (!found || !name)
        return found;
    return hook_function(hook->object, name, hook_unwrap(found), HOOK_RECORDED | HOOK_IS_ADDRESS);
}

/* libc's only such results are old signal handlers, which are the program's own functions. */
static bool returns_function(const Object *object, const char *name, const PlanFunction *function) {
    const PlanItem *items = function ? plan_at(function->on_return.offset) : NULL;
    for (uint32_t i = 0; items && i < function->on_return.length; i++)
        if (items[i].form == FORM_FUNCTION && items[i].word.place == PLACE_RESULT)
            return !object->is_libc;
    return strstr(name, "ProcAddr");
}

static HookFlags recording_flags(const Object *object, const char *name) {
    const PlanFunction *function = plan_function(name);
    HookFlags flags = find_look_up(name) ? HOOK_LOOKS_UP : 0;
    if ((function && function->excluded) || is_listed(name, never_hooked, LENGTH(never_hooked)))
        return flags;
    if (is_listed(name, entry_only, LENGTH(entry_only)))
        return HOOK_RECORDED | HOOK_ENTRY_ONLY;
    if (!flags && returns_function(object, name, function))
        flags = HOOK_RETURNS_FUNCTION;
    return HOOK_RECORDED | flags;
}

static bool has_reals(PlanList list) {
    const PlanItem *items = plan_at(list.offset);
    for (uint32_t i = 0; i < list.length; i++)
        if (items[i].form == FORM_REAL)
            return true;
    return false;
}

static Hook *new_hook(const Object *object, const char *name, uintptr_t offset, HookFlags flags) {
    static const uint32_t open_gate = GATE_ON;
    static const PlanFunction unknown;
    Hook *hook = n_stubs < N_STUBS ? allocate(sizeof(Hook) + strlen(name) + 1) : NULL;
    uint32_t stub = hook ? atomic_fetch_add(&n_stubs, 1) : N_STUBS;
    if (stub >= N_STUBS)
        return NULL;

    hook->stub = stub;
    stpcpy(hook->name, name);
    hook->gate = flags & HOOK_ALWAYS_ENTERED ? &open_gate : traced_gate;
    hook->flags = flags;
    hook->object = object;
    hook->offset = offset;
    hook->function = plan_function(name) ?: &unknown;
    hook->is_quick = (flags & ~HOOK_IS_ADDRESS) == HOOK_RECORDED && plan->n_frames == 0 &&
                     !has_reals(hook->function->on_entry) && !has_reals(hook->function->on_return);
    hook->site = (struct traced_site){
        .kind = TRACED_SITE_CALL,
        .name = hook->function->label ? plan_at(hook->function->label) : hook->name,
        .category = object->soname,
        .detail = hook->function->detail ? plan_at(hook->function->detail) : NULL,
    };
    return stub_hooks[hook->stub] = hook;
}

/*
 * A function has one hook for each set of flags, so that its addresses compare equal wherever they were
 * taken.
 */
static Hook *find_or_add(const Object *object, const char *name, uintptr_t offset, HookFlags flags) {
    _Atomic(Hook *) *bucket = &buckets[gnu_hash(name) % N_BUCKETS];
    Hook *first = atomic_load(bucket), *fresh = NULL;
    do {
        for (Hook *hook = first; hook; hook = hook->next)
            if (hook->object == object && hook->offset == offset && hook->flags == flags &&
                strcmp(hook->name, name) == 0)
                return hook;
        if (!fresh && !(fresh = new_hook(object, name, offset, flags)))
            return NULL;
        fresh->next = first;
    } while (!atomic_compare_exchange_strong(bucket, &first, fresh));
    return fresh;
}

uintptr_t hook_function(const Object *object, const char *name, uintptr_t target, HookFlags flags) {
    if (flags & HOOK_RECORDED)
        flags = (flags & ~HOOK_RECORDED) | recording_flags(object, name);
    flags |= special_flags(object, name);
    if (!(flags & ~HOOK_IS_ADDRESS))
        return target;

    Hook *hook = find_or_add(object, name, target - object->base, flags);
    if (!hook) {
        hooks_ran_out = true;
        return target;
    }
    /*
     * The target changes when the library is loaded again. release: the hook is whole before a caller is
     * bound to its stub.
     */
    __atomic_store_n(&hook->address, target, __ATOMIC_RELAXED);
    __atomic_store_n(&hook->target, flags & HOOK_LOOKS_UP ? (uintptr_t)look_up : target, __ATOMIC_RELAXED);
    atomic_thread_fence(memory_order_release);
    return (uintptr_t)stubs + (uintptr_t)hook->stub * CODE_SLOT_SIZE;
}

uintptr_t hook_unwrap(uintptr_t address) {
    uintptr_t stub = (address - (uintptr_t)stubs) / CODE_SLOT_SIZE;
    return stub < N_STUBS && stub_hooks[stub] ? stub_hooks[stub]->address : address;
}
