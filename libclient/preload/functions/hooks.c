/* The two calls that -finstrument-functions puts in every function. Preloaded, they replace libc's empty
 * ones. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "libclient/bindings.h"
#include "libclient/preload/functions/frames.h"
#include "libclient/preload/functions/imports.h"
#include "libclient/thread.h"

#define EXPORT __attribute__((visibility("default")))

#ifdef __aarch64__
#define CALLERS_RECORD *(const uintptr_t **)__builtin_frame_address(0)
#else
#define CALLERS_RECORD
#endif

/* Describes the hook's caller, so it must be expanded in the hook itself. */
#define CALLER(function, call_site)                                                                          \
    ((Frame){ (uintptr_t)(function), (uintptr_t)(call_site), (uintptr_t)__builtin_return_address(0),         \
              __builtin_dwarf_cfa(), CALLERS_RECORD })

typedef struct Thread {
    Frames frames;
    const uintptr_t *busy_at; /* the caller's stack pointer, while a hook runs */
} Thread;

EXPORT void __cyg_profile_func_enter(void *address, void *call_site);
EXPORT void __cyg_profile_func_exit(void *address, void *call_site);

static THREAD_LOCAL Thread thread;
static pthread_key_t exit_key;
static bool has_exit_key;
static bool has_started;
static uintptr_t early_function;

/*
 * The dynamic linker runs ifunc resolvers while it relocates, so a hook can be called before this library is
 * relocated, and before libc has the environment that names the daemon's socket. Until both have happened, a
 * hook may touch nothing but this file's plain variables.
 */
__attribute__((cold, noinline)) static bool try_to_start(void *function) {
    static const void *const volatile own_address = (const void *)&own_address;
    has_started = own_address == &own_address && environ;
    if (!has_started && !early_function)
        early_function = (uintptr_t)function;
    return has_started;
}

static void warn_of_early_calls(void) {
    UnnamedFunction unnamed;
    char text[256];
    snprintf(
        text, sizeof(text),
        "%.100s ran before libc had started, as ifunc resolvers do; the calls of that time were not traced",
        function_find(early_function, &unnamed)->site.name);
    traced_warn(text);
}

/* The fences keep the compiler from moving work past the mark that a signal handler tests. */
static inline void set_busy(const uintptr_t *sp) {
    atomic_signal_fence(memory_order_seq_cst);
    thread.busy_at = sp;
    atomic_signal_fence(memory_order_seq_cst);
}

/*
 * A frame below a running hook's return address is a signal handler's, or that of the program's own version
 * of a libc function. One that reaches higher shows that a handler has left the hook by siglongjmp.
 */
__attribute__((cold)) static bool interrupts_hook(const uintptr_t *in_frame) {
    if (in_frame < thread.busy_at - 1 || lies_outside_signal_stack(thread.busy_at)) {
        traced_event_dropped();
        return true;
    }
    traced_thread_recover();
    /* The hook may have begun a span that it had no time to note. */
    if (thread.frames.depth > 0)
        traced_scope_abandon(thread.frames.open[thread.frames.depth - 1].scope + 1);
    thread.busy_at = NULL;
    return false;
}

static bool make_room(Frames *frames) {
    if (!frames->open && has_exit_key)
        pthread_setspecific(exit_key, frames);
    return frames_grow(frames);
}

static inline void begin(Frames *frames, Frame *entering, Function *function) {
    entering->scope = traced_scope_begin(&function->site);
    if (LIKELY(entering->scope)) {
        frames->open[frames->depth] = *entering;
        atomic_signal_fence(memory_order_seq_cst);
        frames->depth++;
    }
}

__attribute__((noinline)) static void enter_slowly(Frame entering, Function *function) {
    if (thread.busy_at && interrupts_hook(frame_return_slot(&entering)))
        return;
    set_busy(entering.sp);
    Frames *frames = &thread.frames;
    UnnamedFunction unnamed;
    if (!function && traced_enabled())
        function = function_find(entering.function, &unnamed);

    if (function) {
        size_t n_live = frames_count_live(frames, &entering, function);
        if (n_live < frames->depth)
            traced_scope_abandon(frames->open[n_live].scope);
        frames->depth = n_live;
        if (frames->depth < frames->capacity || make_room(frames))
            begin(frames, &entering, function);
        else
            traced_event_dropped();
    }
    set_busy(NULL);
}

void __cyg_profile_func_enter(void *address, void *call_site) {
    if ((UNLIKELY(!has_started) && !try_to_start(address)) || !traced_gate_is_open() || thread_skips_event())
        return;
    Frame entering = CALLER(address, call_site);
    Function *function = function_if_cached(entering.function);
    Frames *frames = &thread.frames;
    if (LIKELY(function && !thread.busy_at)) {
        set_busy(entering.sp);
        bool is_plain = frames->depth > 0 && frames->depth < frames->capacity &&
                        frame_is_plain_call(&frames->open[frames->depth - 1], &entering, function);
        if (LIKELY(is_plain))
            begin(frames, &entering, function);
        set_busy(NULL);
        if (LIKELY(is_plain))
            return;
    }
    enter_slowly(CALLER(address, call_site), function);
}

void __cyg_profile_func_exit(void *address, void *call_site) {
    if (UNLIKELY(!has_started))
        return;
    Frames *frames = &thread.frames;
    const uintptr_t *sp = __builtin_dwarf_cfa();
    if ((UNLIKELY(thread.busy_at) && interrupts_hook(sp)) || frames->depth == 0)
        return;
    set_busy(sp);
    const Frame *frame = &frames->open[frames->depth - 1];
    if (frame->function != (uintptr_t)address || frame->sp != sp || __builtin_return_address(0) == call_site)
        frame = frames_find_leaving(frames, &CALLER(address, call_site));
    if (LIKELY(frame)) {
        traced_scope_end(frame->scope);
        frames->depth = frame - frames->open;
    }
    set_busy(NULL);
}

typedef int Dlclose(void *handle);

static Dlclose *next_dlclose(void) {
    static _Atomic(Dlclose *) next;
    if (!next)
        next = (Dlclose *)dlsym(RTLD_NEXT, "dlclose");
    return next;
}

/* Unlike dlopen and dlsym, dlclose does not depend on who calls it, so it is safe to wrap. */
EXPORT int dlclose(void *handle) {
    if (has_started && traced_gate_is_open())
        warn_if_hooks_bypassed(handle);
    objects_begin_unload();
    int result = next_dlclose()(handle);
    objects_end_unload();
    return result;
}

static void on_thread_exit(void *frames) {
    set_busy(__builtin_dwarf_cfa());
    frames_release(frames);
    set_busy(NULL);
}

__attribute__((constructor)) static void on_load(void) {
    int saved_errno = errno;
    has_started = true;
    set_busy(__builtin_dwarf_cfa());
    has_exit_key = pthread_key_create(&exit_key, on_thread_exit) == 0;
    next_dlclose();
    objects_prepare();
    if (early_function && traced_enabled())
        warn_of_early_calls();
    set_busy(NULL);
    errno = saved_errno;
}

__attribute__((destructor)) static void on_exit_of_process(void) {
    if (traced_gate_is_open())
        warn_of_all_bypassed_hooks();
}
