/*
 * Probe hits to spans. A function's returns are probed where they stand, so nothing ties one to its entry but
 * the stack pointer, which is the same at both. A call that is found below the stack pointer was left by an
 * exception or a longjmp; calls that share one are a chain of tail calls, and end together.
 */
#include "daemon/source/kernel/sources.h"
#include "daemon/source/ring/subscription.h"

typedef struct FunctionSites {
    uint32_t span; /* or SITE_UNSEEN or SITE_FILTERED */
    uint32_t arguments[PERF_MAX_ARGUMENTS], result;
} FunctionSites;

typedef struct OpenCall {
    uint64_t stack;
    uint32_t function;
    bool is_kept;
} OpenCall;

typedef struct Hit {
    Task *task;
    int64_t ns;
    uint64_t stack;
    const uint64_t *registers;
    size_t n_registers;
} Hit;

void probes_forget_sites(Kernel *kernel) {
    g_free(kernel->function_sites);
    kernel->function_sites = g_new0(FunctionSites, kernel->feed.plan->n_functions);
}

static uint32_t intern_key(Tables *tables, const Pb__RegisterValue *value) {
    Site key = PB__SITE__INIT;
    key.kind = PB__SITE__KIND__ARG;
    key.name = value->name;
    return tables_intern_site(tables, &key);
}

static const FunctionSites *sites_of(Kernel *kernel, uint32_t index) {
    FunctionSites *sites = &kernel->function_sites[index];
    if (G_LIKELY(sites->span != SITE_UNSEEN))
        return sites;

    Session *session = kernel->session;
    const Pb__ProbedFunction *function = kernel->feed.plan->functions[index];
    sites->span = SITE_FILTERED;
    if (!filter_keeps(session->filter, function->site))
        return sites;
    sites->span = tables_intern_site(session->tables, function->site);
    for (size_t i = 0; i < function->n_arguments; i++)
        sites->arguments[i] = intern_key(session->tables, function->arguments[i]);
    sites->result = function->result ? intern_key(session->tables, function->result) : 0;
    session_count_names(session);
    return sites;
}

static void emit_value(const Hit *hit, uint32_t key, const Pb__RegisterValue *format) {
    if (format->slot >= hit->n_registers)
        return;
    unsigned n_unused = 64 - 8 * CLAMP(format->n_bytes, 1, 8);
    uint64_t bits = hit->registers[format->slot] << n_unused;
    Value value = { .type = VALUE_UINT, .natural = bits >> n_unused };
    if (format->type == PB__REGISTER_VALUE__TYPE__SIGNED)
        value = (Value){ .type = VALUE_INT, .integer = (int64_t)bits >> n_unused };
    else if (format->type == PB__REGISTER_VALUE__TYPE__POINTER)
        value.type = VALUE_POINTER;
    else if (format->type == PB__REGISTER_VALUE__TYPE__BOOL)
        value = (Value){ .type = VALUE_BOOL, .natural = bits != 0 };
    task_emit(hit->task, STREAM_PROBES,
              (Event){ .kind = EVENT_ARG, .site = key, .ns = hit->ns, .value = value });
}

/* Counting from the innermost; NULL past the outermost. */
static const OpenCall *open_call(const Task *task, guint n) {
    return task->calls && n < task->calls->len
               ? &g_array_index(task->calls, OpenCall, task->calls->len - 1 - n)
               : NULL;
}

static void pop_call(Task *task, EventKind how, int64_t ns) {
    if (open_call(task, 0)->is_kept)
        task_emit(task, STREAM_PROBES, (Event){ .kind = how, .ns = ns, .count = 1 });
    g_array_set_size(task->calls, task->calls->len - 1);
    task->kernel->n_bytes -= sizeof(OpenCall);
}

void probes_abandon(Task *task, int64_t ns) {
    while (open_call(task, 0))
        pop_call(task, EVENT_ABANDON, ns);
}

static bool shares_stack(const Hit *hit, guint n) {
    const OpenCall *call = open_call(hit->task, n);
    return call && call->stack == hit->stack;
}

static bool may_jump(const Pb__ProbedFunction *from, uint32_t to) {
    for (size_t i = 0; i < from->n_jumps_to; i++)
        if (from->jumps_to[i] == to)
            return true;
    return false;
}

/* Settles the calls that began where this one does. Returns false if it is only a loop back to the entry. */
static bool make_way(const Hit *hit, uint32_t function) {
    Task *task = hit->task;
    Pb__ProbedFunction **functions = task->kernel->feed.plan->functions;
    while (shares_stack(hit, 0) && !may_jump(functions[open_call(task, 0)->function], function))
        pop_call(task, EVENT_ABANDON, hit->ns);

    guint n = 0;
    while (shares_stack(hit, n) && open_call(task, n)->function != function)
        n++;
    if (!shares_stack(hit, n))
        return true;
    /* Functions that jump to one another in a circle would else nest without end. */
    for (guint i = 0; n > 0 && i <= n; i++)
        pop_call(task, EVENT_END, hit->ns);
    return n > 0;
}

static void enter(const Hit *hit, uint32_t index) {
    Task *task = hit->task;
    Kernel *kernel = task->kernel;
    if (!make_way(hit, index) || open_call(task, CHUNK_MAX_DEPTH / 2))
        return;

    const FunctionSites *sites = kernel->is_recording ? sites_of(kernel, index) : NULL;
    OpenCall call = { hit->stack, index, sites && sites->span != SITE_FILTERED };
    task->calls = task->calls ?: g_array_new(false, false, sizeof(OpenCall));
    g_array_append_val(task->calls, call);
    kernel->n_bytes += sizeof(OpenCall);
    if (!call.is_kept)
        return;

    const Pb__ProbedFunction *function = kernel->feed.plan->functions[index];
    task_emit(task, STREAM_PROBES, (Event){ .kind = EVENT_BEGIN, .site = sites->span, .ns = hit->ns });
    for (size_t i = 0; i < function->n_arguments; i++)
        emit_value(hit, sites->arguments[i], function->arguments[i]);
}

static void leave(const Hit *hit, bool has_result) {
    Kernel *kernel = hit->task->kernel;
    while (shares_stack(hit, 0)) {
        const OpenCall *call = open_call(hit->task, 0);
        const Pb__RegisterValue *result = kernel->feed.plan->functions[call->function]->result;
        if (has_result && result && call->is_kept)
            emit_value(hit, kernel->function_sites[call->function].result, result);
        pop_call(hit->task, EVENT_END, hit->ns);
    }
}

void probes_take_hit(Task *task, const Pb__ProbePoint *point, const PerfRecord *record) {
    /* The first word tells the registers' ABI. */
    uint32_t stack_slot = task->kernel->feed.plan->stack_slot;
    if (record->n_words < 2 || stack_slot >= record->n_words - 1)
        return;
    Hit hit = { task, record->ns, record->words[1 + stack_slot], record->words + 1, record->n_words - 1 };

    while (open_call(task, 0) && open_call(task, 0)->stack < hit.stack)
        pop_call(task, EVENT_ABANDON, hit.ns);
    if (point->has_enters)
        enter(&hit, point->enters);
    if (point->exit != PB__PROBE_POINT__EXIT__NONE)
        leave(&hit, point->exit == PB__PROBE_POINT__EXIT__RETURN);
}
