/* Reads OpenUSD's "libTraceData", which holds what Chrome's events cannot: counter deltas by thread, and
 * timed data. */
#include "daemon/lib/import/chrome/state.h"
#include "daemon/lib/import/numbers.h"

static const struct {
    const char *type;
    ItemKind kind;
    EventKind event;
    Pb__Site__Kind site_kind;
} types[] = {
    { "CounterDelta", ITEM_EVENT, EVENT_COUNTER_ADD, PB__SITE__KIND__COUNTER },
    { "CounterValue", ITEM_EVENT, EVENT_COUNTER_SET, PB__SITE__KIND__COUNTER },
    { "Data", ITEM_SPAN_ARGS, EVENT_ARG, PB__SITE__KIND__ARG },
    { "Begin", ITEM_BEGIN },
    { "End", ITEM_END },
    { "Timespan", ITEM_COMPLETE },
    { "Mark", ITEM_EVENT, EVENT_MARK, PB__SITE__KIND__MARK },
    { "Marker", ITEM_EVENT, EVENT_MARK, PB__SITE__KIND__MARK },
};

static bool read_times(const RawEvent *event, Item *item) {
    if (item->kind != ITEM_COMPLETE)
        return parse_microseconds(field_text(event, FIELD_TS), &item->ns);
    int64_t end_ns = 0;
    bool ok = parse_microseconds(field_text(event, FIELD_START), &item->ns) &&
              parse_microseconds(field_text(event, FIELD_END), &end_ns);
    item->number = MAX(end_ns, item->ns);
    return ok;
}

static bool pack_counter_value(Chrome *chrome, const RawEvent *event) {
    Value value;
    if (!parse_number(field_text(event, FIELD_VALUE), &value) || value.type == VALUE_UINT)
        return false;
    args_pack(chrome->args, 0, &value);
    import_drop_fallbacks(chrome->writer);
    return true;
}

void chrome_usd_event(EventHandler *handler, uint32_t thread, const RawEvent *event) {
    Chrome *chrome = (Chrome *)handler;
    size_t row = 0;
    while (!g_str_equal(types[row].type, field_text(event, FIELD_TYPE)))
        if (++row == G_N_ELEMENTS(types))
            return import_count(chrome->writer, OTHER_PHASE, event->offset);

    Item item = { .kind = types[row].kind, .event = types[row].event };
    if (!read_times(event, &item))
        return import_count(chrome->writer, NO_TIME, event->offset);
    if (types[row].site_kind == PB__SITE__KIND__COUNTER && !pack_counter_value(chrome, event))
        return import_count(chrome->writer, BAD_COUNTER, event->offset);

    item.site = chrome_site(chrome, types[row].site_kind, field_text(event, FIELD_KEY), "");
    if (item.kind == ITEM_SPAN_ARGS) {
        Value value = chrome_value(chrome, &event->fields[FIELD_DATA]);
        args_pack(chrome->args, item.site, &value);
    }
    chrome->n_events++;
    /* The item waits, because its thread's label may follow it. */
    void *data = sorter_add(chrome->usd_items, (RecordKey){ thread }, sizeof(item) + chrome->args->len);
    memcpy(mempcpy(data, &item, sizeof(item)), chrome->args->str, chrome->args->len);
    g_string_truncate(chrome->args, 0);
}

/* OpenUSD writes every event with pid 0 and the thread's label for its tid. */
void chrome_usd_thread(EventHandler *handler, uint32_t thread, const char *label) {
    Chrome *chrome = (Chrome *)handler;
    g_hash_table_insert(chrome->usd_threads, GUINT_TO_POINTER(thread), chrome_thread(chrome, "0", label));
}

bool chrome_usd_finish(Chrome *chrome, GError **error) {
    for (const Record *record; (record = sorter_next(chrome->usd_items));) {
        const Item *item = (const Item *)record->data;
        ChromeThread *thread = g_hash_table_lookup(chrome->usd_threads, GUINT_TO_POINTER(record->key.group));
        g_string_append_len(chrome->args, (const char *)(item + 1), (gssize)(record->size - sizeof(*item)));
        chrome_add(chrome, thread ?: chrome_thread(chrome, "0", "0"), item,
                   item->kind <= ITEM_COMPLETE ? item_place(item).rank : RANK_LAST);
    }
    return sorter_check(chrome->usd_items, error);
}
