/*
 * -finstrument-functions puts calls to two hooks in every function. Preloaded, these replace libc's empty
 * hooks.
 *
 * Each hook has a fast path for a known function that is called, or returns, in the ordinary way. That path
 * holds the thread's writer once, for both the ring and the list of open functions (frames.h), and calls
 * nothing. All other cases take the general path. The general path calls the library, which needs the writer
 * free, so it marks itself with `busy_at` instead.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "libclient/fast_path.h"
#include "libclient/preload/functions/frames.h"
#include "libclient/preload/functions/imports.h"
#include "libclient/preload/reentry.h"

#define EXPORT __attribute__((visibility("default")))

#ifdef __aarch64__
#define CALLERS_RECORD *(const uintptr_t **)__builtin_frame_address(0)
#else
#define CALLERS_RECORD NULL
#endif

/* These describe the hook's caller, so they must be expanded in the hook itself. They travel in registers. */
#define CALLER_PARAMETERS                                                                                    \
    void *address, void *call_site, void *hook_return, const uintptr_t *sp,                                  \
        __attribute__((unused)) const uintptr_t *record
#define CALLER address, call_site, __builtin_return_address(0), __builtin_dwarf_cfa(), CALLERS_RECORD

typedef struct Thread {
    Frames frames;
    const uintptr_t *busy_at; /* the caller's stack pointer, while a hook's general path runs */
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

ALWAYS_INLINE Frame frame_of(CALLER_PARAMETERS) {
    Frame frame = { (uintptr_t)address, (uintptr_t)call_site, (uintptr_t)hook_return, sp };
#ifdef __aarch64__
    frame.record = record;
#endif
    return frame;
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

static bool is_any_hook_busy(void) {
    return thread.busy_at || (this_thread.writer && this_thread.writer->busy);
}

/*
 * `in_frame` is the highest address known to be in the frame of the hook's caller, which may be a large one.
 */
__attribute__((cold)) static bool is_interrupting(const uintptr_t *in_frame) {
    if (thread.busy_at)
        return interrupts_hook(in_frame);
    const void *holder = (const void *)this_thread.writer->busy;
    if ((const void *)in_frame > holder && !lies_outside_signal_stack(holder))
        traced_thread_recover();
    if (!interrupts_event())
        return false;
    traced_event_dropped();
    return true;
}

ALWAYS_INLINE bool is_plain_call(const Frames *frames, const Frame *entering, const Function *function) {
    return frames->depth > 0 && frame_is_plain_call(&frames->open[frames->depth - 1], entering, function);
}

static void begin(Frames *frames, Frame *entering, Function *function) {
    if (!is_plain_call(frames, entering, function)) {
        size_t n_live = frames_count_live(frames, entering, function);
        if (n_live < frames->depth)
            traced_scope_abandon(frames->open[n_live].scope);
        frames->depth = n_live;
    }
    if (frames->depth == frames->capacity && !make_room(frames))
        return traced_event_dropped();
    entering->scope = traced_scope_begin(&function->site);
    if (entering->scope) {
        frames->open[frames->depth] = *entering;
        KEEP_ORDER();
        frames->depth++;
    }
}

__attribute__((noinline)) static void enter_slowly(CALLER_PARAMETERS) {
    Frame entering = frame_of(address, call_site, hook_return, sp, record);
    if (UNLIKELY(is_any_hook_busy()) && is_interrupting(frame_return_slot(&entering)))
        return;
    set_busy(sp);
    UnnamedFunction unnamed;
    Function *function = function_if_cached(entering.function);
    if (!function && traced_enabled())
        function = function_find(entering.function, &unnamed);
    if (function)
        begin(&thread.frames, &entering, function);
    set_busy(NULL);
}

/*
 * The frame is listed before its span begins. If a signal handler jumps out between the two, the next hook
 * drops a frame that has no span, which is harmless. A span without a frame would never be closed.
 */
ALWAYS_INLINE bool enter_quickly(Writer *writer, Frame entering, const Function *function) {
    Frames *frames = &thread.frames;
    size_t depth = frames->depth;
    if (UNLIKELY(thread.busy_at || depth == frames->capacity || !is_plain_call(frames, &entering, function)))
        return false;
    entering.scope = writer->scope + 1;
    frames->open[depth] = entering;
    KEEP_ORDER();
    frames->depth = depth + 1;
    if (LIKELY(begin_quickly(writer, site_entry(&function->site))))
        return true;
    frames->depth = depth;
    return false;
}

/* The cache is empty until the library has started, so a hit needs no test of `has_started`. */
void __cyg_profile_func_enter(void *address, void *call_site) {
    const Function *function = function_if_cached((uintptr_t)address);
    Writer *writer = LIKELY(function) ? WRITER_IF_CURRENT(seen_fast) : NULL;
    if (LIKELY(writer)) {
        bool done = enter_quickly(writer, frame_of(CALLER), function);
        writer_release(writer);
        if (LIKELY(done))
            return;
    }
    if ((LIKELY(has_started) || try_to_start(address)) && traced_gate_is_open() && !thread_skips_event())
        enter_slowly(CALLER);
}

__attribute__((noinline)) static void exit_slowly(CALLER_PARAMETERS) {
    Frames *frames = &thread.frames;
    if ((UNLIKELY(is_any_hook_busy()) && is_interrupting(sp)) || frames->depth == 0)
        return;
    set_busy(sp);
    Frame leaving = frame_of(address, call_site, hook_return, sp, record);
    const Frame *frame = frames_find_leaving(frames, &leaving);
    if (frame) {
        traced_scope_end(frame->scope);
        frames->depth = frame - frames->open;
    }
    set_busy(NULL);
}

ALWAYS_INLINE bool exit_quickly(Writer *writer, Frame leaving) {
    Frames *frames = &thread.frames;
    size_t depth = frames->depth;
    if (UNLIKELY(thread.busy_at || depth < 2))
        return false;
    const Frame *frame = &frames->open[depth - 1];
    if (UNLIKELY(!frame_is_plain_return(frame, &leaving) || !end_quickly(writer, frame->scope)))
        return false;
    frames->depth = depth - 1;
    return true;
}

void __cyg_profile_func_exit(void *address, void *call_site) {
    if (UNLIKELY(!has_started))
        return;
    Writer *writer = WRITER_IF_CURRENT(seen_fast);
    if (LIKELY(writer)) {
        bool done = exit_quickly(writer, frame_of(CALLER));
        writer_release(writer);
        if (LIKELY(done))
            return;
    }
    if (this_thread.writer || thread.frames.depth > 0)
        exit_slowly(CALLER);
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
