/* OpenUSD's "libTraceData", which holds what Chrome's events cannot: counter deltas by thread, and timed
 * data. */
#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/packed_args.h"
#include "daemon/lib/import/chrome/import.h"
#include "daemon/lib/import/chrome/numbers.h"

static const struct {
    const char *type;
    ItemKind kind;
    EventKind event;
    Pb__Site__Kind site_kind;
} types[] = {
    { "CounterDelta", ITEM_EVENT, EVENT_COUNTER_ADD, PB__SITE__KIND__COUNTER },
    { "CounterValue", ITEM_EVENT, EVENT_COUNTER_SET, PB__SITE__KIND__COUNTER },
    { "Data", ITEM_USD_DATA, EVENT_ARG, PB__SITE__KIND__ARG },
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

static bool pack_counter_value(Import *import, const RawEvent *event) {
    Value value;
    if (!parse_number(field_text(event, FIELD_VALUE), &value) || value.type == VALUE_UINT)
        return false;
    args_pack(import->packed, 0, &value);
    return import->usd_has_counters = true;
}

void import_usd_event(EventHandler *handler, uint32_t thread, const RawEvent *event) {
    Import *import = (Import *)handler;
    size_t row = 0;
    while (!g_str_equal(types[row].type, field_text(event, FIELD_TYPE)))
        if (++row == G_N_ELEMENTS(types))
            return repairs_count(&import->repairs, REPAIR_PHASE, event->offset);

    Item item = { .kind = types[row].kind, .event = types[row].event };
    if (!read_times(event, &item))
        return repairs_count(&import->repairs, REPAIR_NO_TIME, event->offset);
    if (types[row].site_kind == PB__SITE__KIND__COUNTER && !pack_counter_value(import, event))
        return repairs_count(&import->repairs, REPAIR_COUNTER, event->offset);

    item.site = import_site(import, types[row].site_kind, field_text(event, FIELD_KEY), "");
    if (item.kind == ITEM_USD_DATA) {
        Value value = import_value(event, &event->fields[FIELD_DATA]);
        args_pack(import->packed, item.site, &value);
    }
    import->n_events++;
    handler->stop |= tables_n_sites(import->tables) > limits.import_names;
    import_put(import, import->usd_items, (RecordKey){ thread }, &item, sizeof(item));
}

/* OpenUSD writes every event with pid 0 and the thread's label for its tid. */
void import_usd_thread(EventHandler *handler, uint32_t thread, const char *label) {
    Import *import = (Import *)handler;
    g_hash_table_insert(import->usd_labels, GUINT_TO_POINTER(thread),
                        roster_thread(import->roster, "0", label));
    handler->stop |= roster_is_overfull(import->roster);
}

bool import_usd_finish(Import *import, GError **error) {
    for (const Record *record; (record = sorter_next(import->usd_items));) {
        const Item *item = (const Item *)record->data;
        RosterThread *thread = g_hash_table_lookup(import->usd_labels, GUINT_TO_POINTER(record->key.group));
        g_string_append_len(import->packed, (const char *)(item + 1), (gssize)(record->size - sizeof(*item)));
        import_add(import, thread ?: roster_thread(import->roster, "0", "0"), item,
                   item->kind == ITEM_COMPLETE ? order_of_complete(item)
                   : item->kind <= ITEM_END    ? ORDER_AS_WRITTEN
                                               : ORDER_LAST);
    }
    return sorter_check(import->usd_items, error);
}
