/* Events that ids tie together across threads: async spans and flows. */
#include "daemon/lib/import/chrome/import.h"
#include "daemon/lib/json/own_json.h"

/* How far down the open spans of one id an end looks for its name. */
#define MAX_SEARCH 64

/* The head of a record in Import.async. */
typedef struct AsyncItem {
    Item item;
    uint64_t thread;
} AsyncItem;

/* FNV-1a, with the terminator. Ids are opaque text, and 64 bits of hash tell billions of them apart. */
static uint64_t hash_text(uint64_t hash, const char *text) {
    do
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* N_FIELDS if it has none. */
static Field id_field(const RawEvent *event) {
    const Field fields[] = { FIELD_ID, FIELD_GLOBAL, FIELD_LOCAL };
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        if (event->fields[fields[i]].size > 0)
            return fields[i];
    return N_FIELDS;
}

static uint64_t hash_id(const RawEvent *event, Field id) {
    uint64_t hash = hash_text(HASH_START, id == FIELD_LOCAL ? field_text(event, FIELD_PID) : "");
    hash = hash_text(hash_text(hash, field_text(event, FIELD_CAT)), field_text(event, FIELD_SCOPE));
    return hash_text(hash, field_text(event, id));
}

void import_async(Import *import, const RawEvent *event, RosterThread *thread, Item item) {
    Field id = id_field(event);
    if (id == N_FIELDS)
        return repairs_count(&import->repairs, REPAIR_NO_ID, event->offset);

    bool begins = item.event == EVENT_ASYNC_BEGIN;
    if (begins || event->fields[FIELD_NAME].size > 0)
        item.site = import_site(import, PB__SITE__KIND__ASYNC, field_text(event, FIELD_NAME),
                                field_text(event, FIELD_CAT));
    import_pack_args(import, event);
    /* Each span gets a number of its own, and the file's id is kept as an argument. */
    item.number = import->n_async_spans += begins;
    if (begins && !import->own) {
        Value value = import_value(event, &event->fields[id]);
        import_pack_arg(import, OWN_ASYNC_ID, &value);
    }
    AsyncItem head = { item, roster_enrol(import->roster, thread) };
    import_put(import, import->async, (RecordKey){ hash_id(event, id), item.ns }, &head, sizeof(head));
}

/* Makes an end that of the innermost open span with its name. Returns false if there is none. */
static bool match_end(const Import *import, GArray *open, AsyncItem *end) {
    uint32_t name = tables_name_id(import->tables, end->item.site);
    for (guint i = open->len; i-- > 0 && open->len - i <= MAX_SEARCH;) {
        const AsyncItem *begin = &g_array_index(open, AsyncItem, i);
        if (end->item.site && tables_name_id(import->tables, begin->item.site) != name)
            continue;
        end->item.site = begin->item.site;
        end->item.number = begin->item.number;
        /* Our async ids hold within one process, and the file's may span several. */
        if (roster_by_id(import->roster, end->thread)->process !=
            roster_by_id(import->roster, begin->thread)->process)
            end->thread = begin->thread;
        g_array_remove_index(open, i);
        return true;
    }
    return false;
}

static void count_open(Import *import, GArray *open) {
    for (; open->len > 0; g_array_set_size(open, open->len - 1))
        repairs_count(&import->repairs, REPAIR_LEFT_OPEN, NO_OFFSET);
}

bool import_pair_async(Import *import, GError **error) {
    g_autoptr(GArray) open = g_array_new(false, false, sizeof(AsyncItem));
    uint64_t group = 0;
    for (const Record *record; (record = sorter_next(import->async)); group = record->key.group) {
        if (record->key.group != group)
            count_open(import, open);
        AsyncItem head = *(const AsyncItem *)record->data;
        if (head.item.event == EVENT_ASYNC_BEGIN) {
            g_array_append_val(open, head);
        } else if (!match_end(import, open, &head)) {
            repairs_count(&import->repairs, REPAIR_STRAY_END, NO_OFFSET);
            continue;
        }
        g_string_append_len(import->packed, (const char *)record->data + sizeof(head),
                            (gssize)(record->size - sizeof(head)));
        import_add(import, roster_by_id(import->roster, head.thread), &head.item, ORDER_AS_WRITTEN);
    }
    count_open(import, open);
    return sorter_check(import->async, error);
}

static void add_flow(Import *import, RosterThread *thread, Item item, EventKind kind, int64_t order) {
    item.event = kind;
    import_add(import, thread, &item, order);
    if (!import->own)
        *(bool *)sorter_add(import->flows, (RecordKey){ item.number, item.ns }, sizeof(bool)) =
            kind == EVENT_FLOW_OUT;
}

/* A step, 't', both receives a flow and sends it on. */
void import_flow(Import *import, const RawEvent *event, RosterThread *thread, Item item, int64_t order) {
    Field id = id_field(event);
    char phase = *field_text(event, FIELD_PH);
    if (id == N_FIELDS)
        return repairs_count(&import->repairs, REPAIR_NO_ID, event->offset);

    item.number = import->own ? g_ascii_strtoull(field_text(event, id), NULL, 16)
                              : hash_text(hash_id(event, id), field_text(event, FIELD_NAME));
    if (phase == 'f' && *field_text(event, FIELD_BP) != 'e') {
        item.kind = ITEM_FLOW_TO_NEXT;
        order = ORDER_AS_WRITTEN;
    }
    if (phase != 's')
        add_flow(import, thread, item, EVENT_FLOW_IN, order);
    if (phase != 'f')
        add_flow(import, thread, item, EVENT_FLOW_OUT, order);
}

void import_bound_flows(Import *import, const RawEvent *event, RosterThread *thread, int64_t ns,
                        int64_t order) {
    if (event->fields[FIELD_BIND_ID].type == TOKEN_ABSENT)
        return;
    Item item = { ns, hash_text(HASH_START, field_text(event, FIELD_BIND_ID)), .kind = ITEM_EVENT };
    if (field_is_true(event, FIELD_FLOW_IN))
        add_flow(import, thread, item, EVENT_FLOW_IN, order);
    if (field_is_true(event, FIELD_FLOW_OUT))
        add_flow(import, thread, item, EVENT_FLOW_OUT, order);
}

bool import_count_stray_flows(Import *import, GError **error) {
    uint64_t group = 0;
    bool started = false;
    for (const Record *record; (record = sorter_next(import->flows)); group = record->key.group) {
        started = (started && record->key.group == group) || *(const bool *)record->data;
        if (!started)
            repairs_count(&import->repairs, REPAIR_STRAY_FLOW, NO_OFFSET);
    }
    return sorter_check(import->flows, error);
}
