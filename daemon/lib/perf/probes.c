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
    uint64_t static_stack; /* This is the stack pointer at a static probe's begin, or 0 for a function. */
} OpenCall;

typedef struct Hit {
    PerfThread *thread;
    int64_t ns;
    uint64_t stack;
    const HitValues *values;
} Hit;

void perf_probes_forget_sites(PerfDecoder *decoder) {
    g_free(decoder->function_sites);
    decoder->function_sites = g_new0(FunctionSites, decoder->plan->n_functions);
}

static uint32_t intern_key(Tables *tables, const Pb__ProbeValue *value) {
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

static void emit_value(const Hit *hit, EventKind kind, uint32_t key, const Pb__ProbeValue *format) {
    g_autoptr(GString) scratch = NULL;
    Event event = { .kind = kind, .site = key, .ns = hit->ns };
    if (hit_values_get(hit->values, format, &scratch, &event.value))
        perf_thread_emit(hit->thread, STREAM_PROBES, event);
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

/* Returns the call's sites, or NULL if the call is not recorded. */
static const FunctionSites *push_call(const Hit *hit, OpenCall call) {
    PerfThread *thread = hit->thread;
    PerfDecoder *decoder = thread->decoder;
    if (open_call(thread, CHUNK_MAX_DEPTH / 2))
        return NULL;
    const FunctionSites *sites = decoder->is_recording ? sites_of(decoder, call.function) : NULL;
    call.is_kept = sites && sites->span != SITE_FILTERED;
    thread->calls = thread->calls ?: g_array_new(false, false, sizeof(OpenCall));
    g_array_append_val(thread->calls, call);
    decoder->n_bytes += sizeof(OpenCall);
    if (!call.is_kept)
        return NULL;
    perf_thread_emit(thread, STREAM_PROBES,
                     (Event){ .kind = EVENT_BEGIN, .site = sites->span, .ns = hit->ns });
    return sites;
}

static void enter(const Hit *hit, uint32_t index) {
    const FunctionSites *sites =
        make_way(hit, index) ? push_call(hit, (OpenCall){ hit->stack, index }) : NULL;
    const Pb__ProbedFunction *function = hit->thread->decoder->plan->functions[index];
    for (size_t i = 0; sites && i < function->n_arguments; i++)
        emit_value(hit, EVENT_ARG, sites->arguments[i], function->arguments[i]);
}

/* After a jump that cannot be followed, the call goes on unseen, so its true end is not known. */
static void leave(const Hit *hit, bool is_return) {
    PerfDecoder *decoder = hit->thread->decoder;
    while (shares_stack(hit, 0)) {
        const OpenCall *call = open_call(hit->thread, 0);
        const Pb__ProbeValue *result = decoder->plan->functions[call->function]->result;
        if (is_return && result && call->is_kept)
            emit_value(hit, EVENT_ARG, sites_of(decoder, call->function)->result, result);
        pop_call(hit->thread, is_return && !call->static_stack ? EVENT_END : EVENT_ABANDON, hit->ns);
    }
}

static void emit_static_arguments(const Hit *hit, EventKind kind) {
    const Pb__ProbePoint *point = hit->values->point;
    for (size_t i = 0; i < point->n_static_arguments; i++)
        emit_value(hit, kind, intern_key(hit->thread->decoder->tables, point->static_arguments[i]),
                   point->static_arguments[i]);
}

/* Returns how many calls are open inside the innermost span of the static probe, or -1 if it has none. */
static int find_static(const PerfThread *thread, uint32_t index) {
    for (guint n = 0; open_call(thread, n); n++)
        if (open_call(thread, n)->function == index)
            return (int)n;
    return -1;
}

/*
 * A begin inside an open span of the same name is recursion only if it is deeper on the stack. Otherwise the
 * earlier span was left without its end, as a query of PostgreSQL's is by an error.
 */
static void begin_static(const Hit *hit, uint32_t index, bool may_nest_in_place) {
    PerfThread *thread = hit->thread;
    for (int n; !may_nest_in_place && (n = find_static(thread, index)) >= 0 &&
                open_call(thread, n)->static_stack <= hit->stack;)
        for (int i = 0; i <= n; i++)
            pop_call(thread, EVENT_ABANDON, hit->ns);
    const OpenCall *around = open_call(thread, 0);
    if (push_call(hit, (OpenCall){ around ? around->stack : UINT64_MAX, index,
                                   .static_stack = MAX(hit->stack, 1) }))
        emit_static_arguments(hit, EVENT_ARG);
}

/* An end that finds no begin belongs to a span from before the recording. */
static void end_static(const Hit *hit, uint32_t index) {
    int n = find_static(hit->thread, index);
    for (int i = 0; i < n; i++)
        pop_call(hit->thread, EVENT_ABANDON, hit->ns);
    if (n >= 0 && open_call(hit->thread, 0)->is_kept)
        emit_static_arguments(hit, EVENT_ARG);
    if (n >= 0)
        pop_call(hit->thread, EVENT_END, hit->ns);
}

static void mark_static(const Hit *hit, uint32_t index) {
    PerfDecoder *decoder = hit->thread->decoder;
    if (!decoder->is_recording || sites_of(decoder, index)->span == SITE_FILTERED)
        return;
    emit_static_arguments(hit, EVENT_NEXT_ARG);
    perf_thread_emit(hit->thread, STREAM_PROBES,
                     (Event){ .kind = EVENT_MARK, .site = sites_of(decoder, index)->span, .ns = hit->ns });
}

static void take_static(const Hit *hit, const Pb__ProbePoint *point) {
    if (point->role == PB__PROBE_POINT__ROLE__MARK)
        mark_static(hit, point->static_probe);
    else if (point->role == PB__PROBE_POINT__ROLE__END)
        end_static(hit, point->static_probe);
    else
        begin_static(hit, point->static_probe, point->role == PB__PROBE_POINT__ROLE__NESTED_BEGIN);
}

void perf_probes_take_hit(PerfThread *thread, const HitValues *values, int64_t ns) {
    const Pb__ProbePoint *point = values->point;
    Hit hit = { thread, ns, values->registers[values->plan->stack_slot], values };
    while (open_call(thread, 0) && open_call(thread, 0)->stack < hit.stack)
        pop_call(thread, EVENT_ABANDON, hit.ns);
    if (point->has_enters)
        enter(&hit, point->enters);
    if (point->has_static_probe)
        take_static(&hit, point);
    if (point->exit != PB__PROBE_POINT__EXIT__NONE)
        leave(&hit, point->exit == PB__PROBE_POINT__EXIT__RETURN);
}
