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

static Hook *new_hook(const Object *object, const char *name, uintptr_t offset, HookFlags flags) {
    static const uint32_t open_gate = GATE_ON;
    static const PlanFunction unknown;
    Hook *hook = n_stubs < N_STUBS ? allocate(sizeof(Hook) + strlen(name) + 1) : NULL;
    if (!hook || (hook->stub = atomic_fetch_add(&n_stubs, 1)) >= N_STUBS)
        return NULL;

    stpcpy(hook->name, name);
    hook->gate = flags & HOOK_ALWAYS_ENTERED ? &open_gate : traced_gate;
    hook->flags = flags;
    hook->object = object;
    hook->offset = offset;
    hook->function = plan_function(name) ?: &unknown;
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
    if (flags & HOOK_RECORDED) {
        const PlanFunction *function = plan_function(name);
        if ((function && function->excluded) || is_listed(name, never_hooked, LENGTH(never_hooked)))
            flags &= ~HOOK_RECORDED;
        else if (is_listed(name, entry_only, LENGTH(entry_only)))
            flags |= HOOK_ENTRY_ONLY;
    }
    flags |= special_flags(object, name);
    if (!(flags & ~HOOK_IS_ADDRESS))
        return target;

    Hook *hook = find_or_add(object, name, target - object->base, flags);
    if (!hook)
        return target;
    /*
     * The target changes when the library is loaded again. release: the hook is whole before a caller is
     * bound to its stub.
     */
    __atomic_store_n(&hook->target, target, __ATOMIC_RELAXED);
    atomic_thread_fence(memory_order_release);
    return (uintptr_t)stubs + hook->stub * CODE_SLOT_SIZE;
}

uintptr_t hook_unwrap(uintptr_t address) {
    uintptr_t stub = (address - (uintptr_t)stubs) / CODE_SLOT_SIZE;
    return stub < N_STUBS && stub_hooks[stub] ? stub_hooks[stub]->target : address;
}
