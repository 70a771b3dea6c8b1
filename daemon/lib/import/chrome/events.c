/* The meaning of each phase of Chrome's trace events. */
#include <math.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/packed_args.h"
#include "daemon/lib/import/chrome/import.h"
#include "daemon/lib/import/chrome/numbers.h"

static uint32_t event_site(Import *import, const RawEvent *event, Pb__Site__Kind kind) {
    return import_site(import, kind, field_text(event, FIELD_NAME), field_text(event, FIELD_CAT));
}

/* Among B and E events the file's order tells what encloses a moment; an X event may be written at any time.
 */
static int64_t order_of_moment(const RosterThread *thread, int64_t ns) {
    return thread->edge_ns <= ns ? ORDER_AS_WRITTEN : ORDER_LAST;
}

static void add_edge(Import *import, const RawEvent *event, RosterThread *thread, Item item, ItemKind kind) {
    item.kind = kind;
    if (kind == ITEM_BEGIN || event->fields[FIELD_NAME].size > 0)
        item.site = event_site(import, event, PB__SITE__KIND__SPAN);
    thread->edge_ns = item.ns;
    import_pack_args(import, event);
    import_add(import, thread, &item, ORDER_AS_WRITTEN);
    if (kind == ITEM_BEGIN)
        import_bound_flows(import, event, thread, item.ns, ORDER_AS_WRITTEN);
}

static bool is_from_urtrace(const RawEvent *event) {
    return event->fields[FIELD_ARGS].type == TOKEN_STRING && g_str_equal(field_text(event, FIELD_CAT), "UR");
}

/* clang gives the sum of each kind of span as a span at time 0, on a thread of its own. */
static bool is_clang_total(const RawEvent *event, int64_t ns) {
    return ns == 0 && g_str_has_prefix(field_text(event, FIELD_NAME), "Total ") &&
           import_find_arg(event, "avg ms")->type != TOKEN_ABSENT;
}

static void add_complete(Import *import, const RawEvent *event, RosterThread *thread, Item item) {
    int64_t length;
    Field field = event->fields[FIELD_DUR].type != TOKEN_ABSENT ? FIELD_DUR : FIELD_TDUR;
    if (!parse_microseconds(field_text(event, field), &length) || length < 0) {
        repairs_count(&import->repairs, REPAIR_NO_LENGTH, event->offset);
        length = 0;
        item.unknown_time = true;
    }
    if (is_from_urtrace(event)) {
        repairs_count(&import->repairs, REPAIR_END_STAMP, event->offset);
        item.ns = time_clamp(item.ns - length);
    }
    if (!thread->row->id && is_clang_total(event, item.ns))
        PB_SET(thread->row, synthetic, true);

    item.kind = ITEM_COMPLETE;
    item.number = time_after(item.ns, length);
    item.site = event_site(import, event, PB__SITE__KIND__SPAN);
    thread->edge_ns = INT64_MAX;
    import_pack_args(import, event);
    import_add(import, thread, &item, order_of_complete(&item));
    import_bound_flows(import, event, thread, item.ns, order_of_complete(&item));
}

static void add_mark(Import *import, const RawEvent *event, RosterThread *thread, Item item) {
    item.event = EVENT_MARK;
    item.site = event_site(import, event, PB__SITE__KIND__MARK);
    import_pack_args(import, event);
    import_add(import, thread, &item, order_of_moment(thread, item.ns));
}

/* As Perfetto names them, but for a lone "value", which says nothing. */
static const char *series_name(const RawEvent *event, const RawArg *series, GString *name) {
    const char *key = token_text(event, &series->key);
    g_string_assign(name, field_text(event, FIELD_NAME));
    if (event->fields[FIELD_ID].type != TOKEN_ABSENT)
        g_string_append(g_string_append(name, " id: "), field_text(event, FIELD_ID));
    if (*key && (event->args->len > 1 || !g_str_equal(key, "value")))
        g_string_append(g_string_append_c(name, ' '), key);
    return name->str;
}

/* A counter belongs to the process, and one thread for all its values keeps their order. */
static void add_counters(Import *import, const RawEvent *event, RosterThread *thread, Item item) {
    g_autoptr(GString) name = g_string_new(NULL);
    item.kind = ITEM_COUNTER;
    item.event = EVENT_COUNTER_SET;
    for (guint i = 0; i < event->args->len; i++) {
        const RawArg *series = &g_array_index(event->args, RawArg, i);
        Value value;
        if (!parse_number(token_text(event, &series->value), &value) ||
            (value.type == VALUE_DOUBLE && !isfinite(value.real))) {
            repairs_count(&import->repairs, REPAIR_COUNTER, event->offset);
            continue;
        }
        if (value.type == VALUE_UINT)
            value = (Value){ VALUE_DOUBLE, .real = (double)value.natural };
        item.site = import_site(import, PB__SITE__KIND__COUNTER, series_name(event, series, name),
                                field_text(event, FIELD_CAT));
        args_pack(import->packed, 0, &value);
        import_add(import, thread->process->first_thread ?: thread, &item, ORDER_AS_WRITTEN);
    }
}

static void add_timed(Import *import, const RawEvent *event, RosterThread *thread, Item item) {
    switch (*field_text(event, FIELD_PH)) {
    case 'B':
        return add_edge(import, event, thread, item, ITEM_BEGIN);
    case 'E':
        return add_edge(import, event, thread, item, ITEM_END);
    case 'X':
        return add_complete(import, event, thread, item);
    case 'C':
        return add_counters(import, event, thread, item);
    case 'b':
    case 'S':
        item.event = EVENT_ASYNC_BEGIN;
        return import_async(import, event, thread, item);
    case 'e':
    case 'F':
        item.event = EVENT_ASYNC_END;
        return import_async(import, event, thread, item);
    case 's':
    case 't':
    case 'f':
        return import_flow(import, event, thread, item, order_of_moment(thread, item.ns));
    default:
        return add_mark(import, event, thread, item);
    }
}

/* urtrace and JAX end their lists with one, to avoid a trailing comma. */
static bool is_filler(const RawEvent *event) {
    return event->is_empty ||
           (event->fields[FIELD_PH].type != TOKEN_ABSENT && event->fields[FIELD_NAME].size == 0);
}

static bool read_time(const Import *import, const RawEvent *event, int64_t *ret_ns) {
    if (!parse_microseconds(field_text(event, FIELD_TS), ret_ns))
        return false;
    *ret_ns += import->origin_ns;
    return time_clamp(*ret_ns) == *ret_ns;
}

/* In our export only spans tell whether their times follow the thread's clock, so nothing else may move it.
 */
static bool is_off_clock(const RawEvent *event, const RosterThread *lane) {
    if (lane->role != LANE_SPANS)
        return lane->role == LANE_GAPS;
    return field_is_true(event, FIELD_EXPLICIT) || strchr("isf", *field_text(event, FIELD_PH));
}

void import_event(EventHandler *handler, const RawEvent *event) {
    Import *import = (Import *)handler;
    const char *phase = field_text(event, FIELD_PH);
    if (!*phase) {
        if (!is_filler(event))
            repairs_count(&import->repairs, REPAIR_NO_PHASE, event->offset);
        return;
    }
    import->n_events++;
    handler->stop =
        tables_n_sites(import->tables) > limits.import_names || roster_is_overfull(import->roster);

    const char *pid = event->fields[FIELD_PID].type != TOKEN_ABSENT ? field_text(event, FIELD_PID) : "0";
    const char *tid = event->fields[FIELD_TID].type != TOKEN_ABSENT ? field_text(event, FIELD_TID) : pid;
    Item item = { .kind = ITEM_EVENT };
    if (phase[1] || !strchr("BEXMCiIRbenSFTpstf", *phase))
        return repairs_count(&import->repairs, REPAIR_PHASE, event->offset);
    if (*phase == 'M')
        return import_metadata(import, event, pid, tid);
    if (!read_time(import, event, &item.ns))
        return repairs_count(&import->repairs, REPAIR_NO_TIME, event->offset);

    RosterThread *thread = roster_thread(import->roster, pid, tid);
    item.explicit_time = import->own && is_off_clock(event, thread);
    item.unknown_time = import->own && field_is_true(event, FIELD_UNKNOWN);
    if (!import->own || !import_own_event(import, event, thread, item))
        add_timed(import, event, thread->owner, item);
}
