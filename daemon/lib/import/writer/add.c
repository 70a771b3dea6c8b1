/*
 * This folder implements ../writer.h, which sorts and nests any importer's events and makes chunks of them.
 * This file takes an importer's items and repairs.
 */
#include "daemon/lib/base/limit.h"
#include "daemon/lib/import/writer/state.h"

Item item_of_event(const Event *event, GString *args) {
    args_pack(args, event->track | event->stack, &event->value);
    args_pack(args, 0, &(Value){ VALUE_UINT, .natural = event->count });
    return (Item){ event->ns, event->id, event->site, ITEM_EVENT, event->kind, event->explicit_time };
}

Tables *import_tables(ImportWriter *writer) {
    return writer->tables;
}

ThreadTable *import_threads(ImportWriter *writer) {
    return writer->threads;
}

bool import_is_full(const ImportWriter *writer) {
    return tables_n_sites(writer->tables) > limits.import_names ||
           tables_n_stacks(writer->tables) > limits.import_names ||
           thread_table_size(writer->threads) > limits.import_threads;
}

void import_trust_places(ImportWriter *writer) {
    writer->trusts_places = true;
}

void import_drop_fallbacks(ImportWriter *writer) {
    writer->drops_fallbacks = true;
}

static Stream stream_of(const Item *item) {
    if (item->kind != ITEM_EVENT)
        return STREAM_CLIENT;
    if (item->event == EVENT_STATE || item->event == EVENT_WAIT || item->event == EVENT_WAKE)
        return STREAM_SCHED;
    return item->event == EVENT_SAMPLE ? STREAM_SAMPLES : STREAM_CLIENT;
}

static PackedArgs args_of(const GString *args) {
    return (PackedArgs){ (const uint8_t *)args->str, (const uint8_t *)args->str + args->len };
}

static bool is_flow(const Item *item) {
    return item->kind == ITEM_FLOW_TO_NEXT ||
           (item->kind == ITEM_EVENT && (item->event == EVENT_FLOW_IN || item->event == EVENT_FLOW_OUT));
}

void import_add(ImportWriter *writer, ImportThread *thread, const Item *item, Place place, GString *args) {
    Stream stream = stream_of(item);
    uint64_t id = thread->row->id ?: thread_table_use(writer->threads, thread);
    if (stream != STREAM_CLIENT)
        PB_SET(thread->row, streams, thread->row->streams | 1U << STREAM_CLIENT | 1U << stream);
    thread->min_ns = MIN(thread->min_ns, item->ns);
    thread->n_surplus_ends += (item->kind == ITEM_END) - (item->kind == ITEM_BEGIN);
    writer->n_edges += item->kind == ITEM_BEGIN || item->kind == ITEM_END;

    if (is_flow(item) && !writer->trusts_places)
        *(bool *)sorter_add(writer->flows, (RecordKey){ item->number, item->ns }, sizeof(bool)) =
            item->kind == ITEM_EVENT && item->event == EVENT_FLOW_OUT;
    put_item(writer->items, (RecordKey){ id * N_STREAMS + stream, place.ns, place.rank }, item,
             args_of(args));
    if (args->len > 0)
        g_string_truncate(args, 0);
}

void import_add_async(ImportWriter *writer, ImportThread *thread, const Item *item, uint64_t key,
                      GString *args) {
    AsyncItem head = { *item, thread_table_use(writer->threads, thread) };
    head.item.number = writer->n_async_spans += item->event == EVENT_ASYNC_BEGIN;
    void *data = sorter_add(writer->async, (RecordKey){ key, item->ns }, sizeof(head) + args->len);
    memcpy(mempcpy(data, &head, sizeof(head)), args->str, args->len);
    g_string_truncate(args, 0);
}

void import_count(ImportWriter *writer, const char *what, uint64_t offset) {
    for (guint i = 0; i < writer->repairs->len; i++) {
        Repair *repair = &g_array_index(writer->repairs, Repair, i);
        if (g_str_equal(repair->what, what)) {
            repair->count++;
            return;
        }
    }
    g_array_append_vals(writer->repairs, &(Repair){ what, 1, offset }, 1);
}

void import_warn(ImportWriter *writer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    Notice notice = PB__NOTICE__INIT;
    notice.kind = PB__NOTICE__KIND__WARNING;
    notice.text = text;
    tables_add_notice(writer->tables, &notice);
}
