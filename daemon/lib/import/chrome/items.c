/* The making of items: their sites, their arguments and their place in the sort. */
#include "daemon/lib/capture/packed_args.h"
#include "daemon/lib/import/chrome/import.h"
#include "daemon/lib/import/chrome/numbers.h"

uint32_t import_site(Import *import, Pb__Site__Kind kind, const char *name, const char *category) {
    Site site = PB__SITE__INIT;
    site.kind = kind;
    site.name = (char *)name;
    site.category = (char *)category;
    const Site *described =
        import->own && kind != PB__SITE__KIND__ARG ? g_hash_table_lookup(import->own_sites, &site) : NULL;
    return tables_intern_site(import->tables, described ?: &site);
}

Value import_value(const RawEvent *event, const Token *token) {
    const char *text = token_text(event, token);
    Value value = { token->type == TOKEN_JSON ? VALUE_JSON : VALUE_STRING, token->size, .bytes = text };
    if (token->type == TOKEN_NUMBER)
        parse_number(text, &value);
    return token->type == TOKEN_BOOL ? (Value){ VALUE_BOOL, .natural = *text == 't' } : value;
}

void import_pack_arg(Import *import, const char *key, const Value *value) {
    args_pack(import->packed, import_site(import, PB__SITE__KIND__ARG, key, ""), value);
}

static void pack_token(Import *import, const RawEvent *event, const char *key, const Token *token) {
    if (import->own && import_own_array(import, key, event, token))
        return;
    Value value = import_value(event, token);
    if (value.size > CHUNK_MAX_BYTES) {
        repairs_count(&import->repairs, REPAIR_LONG_VALUE, event->offset);
        value.size = CHUNK_MAX_BYTES + 1; /* the chunk writer cuts it, and marks the cut */
    }
    import_pack_arg(import, key, &value);
}

void import_pack_args(Import *import, const RawEvent *event) {
    if (event->fields[FIELD_ARGS].type != TOKEN_ABSENT)
        pack_token(import, event, "args", &event->fields[FIELD_ARGS]);
    for (guint i = 0; i < event->args->len; i++) {
        const RawArg *arg = &g_array_index(event->args, RawArg, i);
        pack_token(import, event, token_text(event, &arg->key), &arg->value);
    }
}

/* An absent token if there is none. */
const Token *import_find_arg(const RawEvent *event, const char *key) {
    static const Token absent;
    for (guint i = 0; i < event->args->len; i++) {
        const RawArg *arg = &g_array_index(event->args, RawArg, i);
        if (g_str_equal(token_text(event, &arg->key), key))
            return &arg->value;
    }
    return &absent;
}

void import_put(Import *import, Sorter *sorter, RecordKey key, const void *head, size_t head_size) {
    void *data = sorter_add(sorter, key, head_size + import->packed->len);
    memcpy(mempcpy(data, head, head_size), import->packed->str, import->packed->len);
    g_string_truncate(import->packed, 0);
}

static Stream stream_of(const Item *item) {
    if (item->kind != ITEM_EVENT)
        return STREAM_CLIENT;
    return item->event == EVENT_STATE    ? STREAM_SCHED
           : item->event == EVENT_SAMPLE ? STREAM_SAMPLES
                                         : STREAM_CLIENT;
}

static bool is_of_process(const Item *item) {
    return item->kind == ITEM_COUNTER ||
           (item->kind == ITEM_EVENT && (item->event == EVENT_ASYNC_BEGIN || item->event == EVENT_ASYNC_END));
}

void import_add(Import *import, RosterThread *thread, const Item *item, int64_t order) {
    Stream stream = stream_of(item);
    RecordKey key = { (uint64_t)roster_enrol(import->roster, thread) * N_STREAMS + stream, item->ns, order };
    if (stream != STREAM_CLIENT)
        PB_SET(thread->row, streams, thread->row->streams | 1U << STREAM_CLIENT | 1U << stream);
    thread->min_ns = MIN(thread->min_ns, item->ns);

    /* Our export has a thread's events in the order in which it made them, which explicit times do not
     * follow. */
    if (import->own && stream == STREAM_CLIENT && !is_of_process(item)) {
        if (!item->explicit_time)
            thread->clock_ns = MAX(thread->clock_ns, item->ns);
        key.major = thread->clock_ns;
        key.minor = ORDER_AS_WRITTEN;
    }
    import_put(import, import->items, key, item, sizeof(*item));
}
