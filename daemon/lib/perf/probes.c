#include "daemon/lib/perf/probes.h"

#define SITE_UNSEEN 0
#define SITE_FILTERED UINT32_MAX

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
    PerfThread *thread;
    int64_t ns;
    uint64_t stack;
    const uint64_t *registers;
    size_t n_registers;
} Hit;

void perf_probes_forget_sites(PerfDecoder *decoder) {
    g_free(decoder->function_sites);
    decoder->function_sites = g_new0(FunctionSites, decoder->plan->n_functions);
}

static uint32_t intern_key(Tables *tables, const Pb__RegisterValue *value) {
    Site key = PB__SITE__INIT;
    key.kind = PB__SITE__KIND__ARG;
    key.name = value->name;
    return tables_intern_site(tables, &key);
}

static const FunctionSites *sites_of(PerfDecoder *decoder, uint32_t index) {
    FunctionSites *sites = &decoder->function_sites[index];
    if (G_LIKELY(sites->span != SITE_UNSEEN))
        return sites;

    const Pb__ProbedFunction *function = decoder->plan->functions[index];
    sites->span = SITE_FILTERED;
    if (!filter_keeps(decoder->filter, function->site))
        return sites;
    sites->span = tables_intern_site(decoder->tables, function->site);
    for (size_t i = 0; i < function->n_arguments; i++)
        sites->arguments[i] = intern_key(decoder->tables, function->arguments[i]);
    sites->result = function->result ? intern_key(decoder->tables, function->result) : 0;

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
    perf_thread_emit(hit->thread, STREAM_PROBES,
                     (Event){ .kind = EVENT_ARG, .site = key, .ns = hit->ns, .value = value });
}

/* Returns the open call that is `n` levels out from the innermost, or NULL past the outermost. */
static const OpenCall *open_call(const PerfThread *thread, guint n) {
    return thread->calls && n < thread->calls->len
               ? &g_array_index(thread->calls, OpenCall, thread->calls->len - 1 - n)
               : NULL;
}

static void pop_call(PerfThread *thread, EventKind how, int64_t ns) {
    if (open_call(thread, 0)->is_kept)
        perf_thread_emit(thread, STREAM_PROBES, (Event){ .kind = how, .ns = ns, .count = 1 });
    g_array_set_size(thread->calls, thread->calls->len - 1);
    thread->decoder->n_bytes -= sizeof(OpenCall);
}

void perf_probes_abandon(PerfThread *thread, int64_t ns) {
    while (open_call(thread, 0))
        pop_call(thread, EVENT_ABANDON, ns);
}

static bool shares_stack(const Hit *hit, guint n) {
    const OpenCall *call = open_call(hit->thread, n);
    return call && call->stack == hit->stack;
}

static bool may_jump(const Pb__ProbedFunction *from, uint32_t to) {
    for (size_t i = 0; i < from->n_jumps_to; i++)
        if (from->jumps_to[i] == to)
            return true;
    return false;
}

/*
 * Ends the calls that began at the stack pointer of this entry. Returns false if the entry is only a loop
 * back to the start of an open call.
 */
static bool make_way(const Hit *hit, uint32_t function) {
    PerfThread *thread = hit->thread;
    Pb__ProbedFunction **functions = thread->decoder->plan->functions;
    while (shares_stack(hit, 0) && !may_jump(functions[open_call(thread, 0)->function], function))
        pop_call(thread, EVENT_ABANDON, hit->ns);

    guint n = 0;
    while (shares_stack(hit, n) && open_call(thread, n)->function != function)
        n++;
    if (!shares_stack(hit, n))
        return true;
    /* Otherwise functions that jump to one another in a circle would nest without end. */
    for (guint i = 0; n > 0 && i <= n; i++)
        pop_call(thread, EVENT_END, hit->ns);
    return n > 0;
}

static void enter(const Hit *hit, uint32_t index) {
    PerfThread *thread = hit->thread;
    PerfDecoder *decoder = thread->decoder;
    if (!make_way(hit, index) || open_call(thread, CHUNK_MAX_DEPTH / 2))
        return;

    const FunctionSites *sites = decoder->is_recording ? sites_of(decoder, index) : NULL;
    OpenCall call = { hit->stack, index, sites && sites->span != SITE_FILTERED };
    thread->calls = thread->calls ?: g_array_new(false, false, sizeof(OpenCall));
    g_array_append_val(thread->calls, call);
    decoder->n_bytes += sizeof(OpenCall);
    if (!call.is_kept)
        return;

    const Pb__ProbedFunction *function = decoder->plan->functions[index];
    perf_thread_emit(thread, STREAM_PROBES,
                     (Event){ .kind = EVENT_BEGIN, .site = sites->span, .ns = hit->ns });
    for (size_t i = 0; i < function->n_arguments; i++)
        emit_value(hit, sites->arguments[i], function->arguments[i]);
}

static void leave(const Hit *hit, bool has_result) {
    PerfDecoder *decoder = hit->thread->decoder;
    while (shares_stack(hit, 0)) {
        const OpenCall *call = open_call(hit->thread, 0);
        const Pb__RegisterValue *result = decoder->plan->functions[call->function]->result;
        if (has_result && result && call->is_kept)
            emit_value(hit, decoder->function_sites[call->function].result, result);
        pop_call(hit->thread, EVENT_END, hit->ns);
    }
}

void perf_probes_take_hit(PerfThread *thread, const Pb__ProbePoint *point, const PerfRecord *record) {
    /* The first word tells the registers' ABI. */
    uint32_t stack_slot = thread->decoder->plan->stack_slot;
    if (record->n_words < 2 || stack_slot >= record->n_words - 1)
        return;
    Hit hit = { thread, record->ns, record->words[1 + stack_slot], record->words + 1, record->n_words - 1 };

    while (open_call(thread, 0) && open_call(thread, 0)->stack < hit.stack)
        pop_call(thread, EVENT_ABANDON, hit.ns);
    if (point->has_enters)
        enter(&hit, point->enters);
    if (point->exit != PB__PROBE_POINT__EXIT__NONE)
        leave(&hit, point->exit == PB__PROBE_POINT__EXIT__RETURN);
}
