/*
 * A caller is bound to a stub, which jumps straight to the function while nothing records the process.
 * Otherwise the stub tries the fast path in quick.c, and if that declines, saves all argument registers and
 * calls call_enter(). A thunk (thunk.h) then calls the function on the stack that the caller prepared, so
 * arguments of any number and size arrive unchanged, and calls call_leave() afterwards.
 */
#include "libclient/preload/calls/enter.h"

#include <stdio.h>
#include <unistd.h>

#include "libclient/bindings.h"
#include "libclient/emit.h"
#include "libclient/preload/calls/callers.h"
#include "libclient/preload/calls/memory.h"
#include "libclient/preload/calls/open_calls.h"
#include "libclient/preload/calls/rebind.h"
#include "libclient/preload/calls/thunk.h"
#include "libclient/preload/reentry.h"

int *(*program_errno)(void);

static inline void set_busy(const uint64_t *stack) {
    KEEP_ORDER();
    thread.busy_at = stack;
    KEEP_ORDER();
}

/*
 * A call from below the running general path is a signal handler's. A call from as high or higher shows that
 * a handler has left that path by siglongjmp, and then the thread must not stay busy for good.
 */
static bool interrupts_general_path(const uint64_t *stack) {
    if (LIKELY(!thread.busy_at))
        return false;
    if (stack < thread.busy_at || lies_outside_signal_stack(thread.busy_at))
        return true;
    traced_thread_recover();
    set_busy(NULL);
    return false;
}

static inline bool is_innermost(traced_scope scope) {
    const Writer *writer = this_thread.writer;
    return writer && scope == writer->scope;
}

/* After a longjmp, an outer span's end may have closed this span, and another span may have its depth. */
static bool is_still_open(const OpenCall *call) {
    const Writer *writer = this_thread.writer;
    if (!writer || !LOAD(home->live.mask) || !writer->ring)
        return false;
    uint64_t depth = writer_depth_of(writer, call->scope);
    if (depth == 0 || depth > writer->depth)
        return false;
    return depth > RING_MAX_FRAMES ||
           writer->ring->frames[depth - 1].site == id_of(site_entry(&call->hook->site));
}

static void abandon_innermost(void) {
    const OpenCall *call = &thread.calls[thread.n_calls - 1];
    if (is_still_open(call))
        traced_scope_abandon(call->scope);
    thread.n_calls--;
}

/* How a call ended: with results, or by unwinding, or in some way that is not known. */
typedef struct Ending {
    const uint64_t *results;
    const char *unwound_by;
} Ending;

static inline void record_ending(OpenCall *call, Ending ending) {
    static struct traced_site unwound = { .kind = TRACED_SITE_ARG, .category = "", .name = CALL_KEY_UNWOUND };
    const PlanFunction *function = call->hook->function;
    if (ending.unwound_by)
        traced_site_arg_string(&unwound, ending.unwound_by);
    if (!ending.results || function->on_return.length == 0)
        return;
    call->words[PLACE_RESULT] = ending.results[0];
    call->words[PLACE_VECTOR_RESULT] = ending.results[1];
    call->words[PLACE_ERRNO] = function->result.size && program_errno ? *program_errno() : 0;
    values_on_return(function, call->words, call->stack);
}

static inline void end_call(OpenCall *call, Ending ending) {
    /* Catch up with a fork or a new session, either of which has discarded the span. */
    if (UNLIKELY(!this_thread.writer || control_word() != this_thread.writer->seen))
        traced_enabled();
    if (UNLIKELY(!is_innermost(call->scope))) {
        if (!is_still_open(call))
            return;
        traced_scope_abandon(call->scope + 1);
    }
    record_ending(call, ending);
    traced_scope_end(call->scope);
}

static bool find_open_call(const uint64_t *stack) {
    uint32_t n = thread.n_calls;
    while (n > 0 && thread.calls[n - 1].stack != stack)
        n--;
    while (n > 0 && thread.n_calls > n)
        abandon_innermost();
    return n > 0;
}

static inline void end_calls_at(const uint64_t *stack, Ending ending) {
    if (interrupts_general_path(stack))
        return;
    set_busy(stack);
    for (bool more = find_open_call(stack); more;) {
        OpenCall *call = &thread.calls[thread.n_calls - 1];
        end_call(call, ending);
        thread.n_calls--;
        more = call->is_tail_call && thread.n_calls > 0 && call[-1].stack == stack;
    }
    set_busy(NULL);
}

void call_leave(uint64_t result, uint64_t vector_result, const uint64_t *stack) {
    end_calls_at(stack, (Ending){ (const uint64_t[]){ result, vector_result } });
}

_Unwind_Reason_Code call_unwind(__attribute__((unused)) int version, _Unwind_Action actions,
                                __attribute__((unused)) _Unwind_Exception_Class class,
                                __attribute__((unused)) struct _Unwind_Exception *exception,
                                __attribute__((unused)) struct _Unwind_Context *context) {
    if (actions & _UA_CLEANUP_PHASE && thread.n_calls > 0)
        end_calls_at(thread.calls[thread.n_calls - 1].stack,
                     (Ending){ .unwound_by = actions & _UA_FORCE_UNWIND ? "cancellation" : "exception" });
    return _URC_CONTINUE_UNWIND;
}

/* The list belongs to the writer, so that a later thread reuses both. */
static bool allocate_open_calls(void) {
    Writer *writer = traced_enabled() ? this_thread.writer : NULL;
    if (!writer)
        return false;
    if (!writer->open_calls)
        writer->open_calls = allocate(MAX_OPEN_CALLS * sizeof(OpenCall));
    thread.calls = writer->open_calls;
    return thread.calls;
}

/* Returns 0 if the call is not to be recorded after all. */
static inline traced_scope begin_span(Hook *hook, const Entry *entry) {
    traced_scope scope = traced_scope_begin(&hook->site);
    if (UNLIKELY(!is_innermost(scope) || !span_is_recorded(this_thread.writer))) {
        traced_scope_end(scope);
        return 0;
    }
    if (hook->function->on_entry.length > 0)
        values_on_entry(hook->function, entry);
    return scope;
}

/* The stack is walked first, so that the call is not charged for it. */
__attribute__((noinline)) static traced_scope begin_span_with_callers(Hook *hook, const Entry *entry,
                                                                      uintptr_t return_address) {
    if (!traced_site_enabled(&hook->site))
        return 0;
    Callers callers;
    callers_find(&callers, return_address);
    traced_scope scope = begin_span(hook, entry);
    if (scope)
        callers_record(&callers);
    return scope;
}

__attribute__((cold, noinline)) static void warn_of_unhooked_functions(Hook *hook) {
    if (atomic_exchange(&hooks_ran_out, false))
        traced_warn(
            "some library calls are not traced, because it binds more functions than there are stubs; "
            "name fewer libraries");
    if (!(hook->flags & HOOK_RETURNS_FUNCTION) || atomic_exchange(&hook->has_warned, true))
        return;
    char text[256];
    snprintf(
        text, sizeof(text),
        "calls through the pointers that %.100s returns are not traced; --probe can trace those functions",
        hook->site.name);
    traced_warn(text);
}

static traced_scope begin_call(Hook *hook, const Entry *entry, uintptr_t return_address) {
    if (UNLIKELY(!site_entry(&hook->site)) && traced_site_enabled(&hook->site))
        values_register_keys(hook->function);
    traced_scope scope =
        plan->n_frames ? begin_span_with_callers(hook, entry, return_address) : begin_span(hook, entry);
    if (scope && UNLIKELY(LOAD(hooks_ran_out) || hook->flags & HOOK_RETURNS_FUNCTION))
        warn_of_unhooked_functions(hook);
    return scope;
}

/*
 * Past a limit the return cannot be seen either, and then the span is flagged instead of getting a false
 * length.
 */
static void record_entry_only(Hook *hook, const Entry *entry, uintptr_t return_address) {
    traced_scope scope = begin_call(hook, entry, return_address);
    if (scope && hook->flags & HOOK_ENTRY_ONLY)
        traced_scope_end(scope);
    else if (scope)
        traced_scope_abandon(scope);
}

static inline bool record(Hook *hook, const Entry *entry, uintptr_t *return_address) {
    bool is_tail_call = is_thunk(*return_address);
    while (thread.n_calls > 0 &&
           UNLIKELY(thread.calls[thread.n_calls - 1].stack < entry->stack + !is_tail_call))
        abandon_innermost();

    uintptr_t thunk = is_tail_call ? 0 : thunk_for(*return_address);
    if (UNLIKELY(hook->flags & HOOK_ENTRY_ONLY || !(thunk || is_tail_call) ||
                 thread.n_calls == MAX_OPEN_CALLS || !(thread.calls || allocate_open_calls()) ||
                 !this_thread.writer)) {
        record_entry_only(hook, entry, *return_address);
        return false;
    }
    OpenCall *call = list_call(this_thread.writer, hook, entry, is_tail_call);
    if (!(call->scope = begin_call(hook, entry, *return_address))) {
        thread.n_calls--;
        return false;
    }
    keep_for_return(call, entry);
    if (thunk)
        *return_address = thunk;
    return thunk;
}

static bool is_from_own_library(const Hook *hook, uintptr_t return_address) {
    if (is_thunk(return_address))
        return thread.n_calls > 0 && thread.calls[thread.n_calls - 1].hook->object == hook->object;
    return range_holds(hook->object->code, return_address);
}

/* A static libtraced in the program calls libc too, and would wait for its own lock. */
static bool is_from_libtraced(const Registers *registers) {
    uintptr_t holder = this_thread.writer ? this_thread.writer->busy : 0;
    if (holder && !(holder & HELD_BY_FAST_PATH) && !thread.busy_at)
        return true;
    return may_be_locking(registers) &&
           (registers->integers[0] == (uintptr_t)&home->live.lock || lock_owner() == gettid());
}

static inline bool is_wanted(const Hook *hook, const Registers *registers, uintptr_t return_address) {
    if (UNLIKELY(thread.vfork_parent)) {
        if (thread.vfork_parent != getpid())
            return false;
        thread.vfork_parent = 0;
    }
    return hook->flags & HOOK_RECORDED && home &&
           !(hook->flags & HOOK_IS_ADDRESS && is_from_own_library(hook, return_address)) &&
           !(hook->object->is_libc && is_from_libtraced(registers));
}

static inline bool record_if_wanted(Hook *hook, const Entry *entry, uintptr_t *return_address) {
    if (!is_wanted(hook, entry->registers, *return_address))
        return false;
    if (UNLIKELY(interrupts_general_path(entry->stack) || interrupts_event())) {
        thread_count_loss();
        thread_count_loss();
        return false;
    }
    set_busy(entry->stack);
    bool replaced = record(hook, entry, return_address);
    set_busy(NULL);
    return replaced;
}

__attribute__((noinline)) static bool enter_special(Hook *hook, const Entry *entry,
                                                    uintptr_t *return_address) {
    if (hook->flags & HOOK_INITIALISES)
        rebind_waiting();
    if (hook->flags & HOOK_LOOKS_UP)
        entry->registers->integers[LOOK_UP_HOOK_PLACE] = (uintptr_t)hook;
    if (hook->flags & HOOK_TAKES_ADDRESS)
        entry->registers->integers[0] = hook_unwrap(entry->registers->integers[0]);
    bool replaced = *traced_gate >> 30 && record_if_wanted(hook, entry, return_address);

    /*
     * A traced function has made a tail call to a function that looks at its return address. End the outer
     * call here, so that the real caller is seen instead of the thunk.
     */
    if (hook->flags & HOOK_ASKS_FOR_CALLER && is_thunk(*return_address)) {
        *return_address = thunk_return_address(*return_address);
        end_calls_at(entry->stack, (Ending){ 0 });
    }
    if (hook->flags & HOOK_SHARES_MEMORY && !thread.vfork_parent)
        thread.vfork_parent = getpid();
    return replaced;
}

bool call_enter(Hook *hook, Registers *registers, uintptr_t *return_address, const uint64_t *stack) {
    const Entry entry = { registers, stack };
    if (UNLIKELY(hook->flags & (HOOK_ALWAYS_ENTERED | HOOK_SHARES_MEMORY)))
        return enter_special(hook, &entry, return_address);
    return record_if_wanted(hook, &entry, return_address);
}
