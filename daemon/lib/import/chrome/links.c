/* Reads the events that ids tie together across threads: async spans and flows. */
#include "daemon/lib/import/chrome/state.h"
#include "daemon/lib/json/own_json.h"

#define NO_ID "async or flow events with no id, skipped"

/* This is FNV-1a, over the terminator too. Ids are opaque text, and 64 bits of hash tell billions of them
 * apart. */
static uint64_t hash_text(uint64_t hash, const char *text) {
    do
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* Returns N_FIELDS if the event has no id. */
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

void chrome_async(Chrome *chrome, const RawEvent *event, ChromeThread *thread, Item item) {
    Field id = id_field(event);
    if (id == N_FIELDS)
        return import_count(chrome->writer, NO_ID, event->offset);

    bool begins = item.event == EVENT_ASYNC_BEGIN;
    if (begins || event->fields[FIELD_NAME].size > 0)
        item.site = chrome_site(chrome, PB__SITE__KIND__ASYNC, field_text(event, FIELD_NAME),
                                field_text(event, FIELD_CAT));
    chrome_pack_args(chrome, event);
    /* The writer gives each span an id of its own, so the file's id is kept as an argument. */
    if (begins && !chrome->own) {
        Value value = chrome_value(chrome, &event->fields[id]);
        chrome_pack_arg(chrome, OWN_ASYNC_ID, &value);
    }
    import_add_async(chrome->writer, thread->entry, &item, hash_id(event, id), chrome->args);
}

static void add_flow(Chrome *chrome, ChromeThread *thread, Item item, EventKind kind, int64_t rank) {
    item.event = kind;
    chrome_add(chrome, thread, &item, rank);
}

/* A step, 't', both receives a flow and sends it on. */
void chrome_flow(Chrome *chrome, const RawEvent *event, ChromeThread *thread, Item item, int64_t rank) {
    Field id = id_field(event);
    char phase = *field_text(event, FIELD_PH);
    if (id == N_FIELDS)
        return import_count(chrome->writer, NO_ID, event->offset);

    item.number = chrome->own ? g_ascii_strtoull(field_text(event, id), NULL, 16)
                              : hash_text(hash_id(event, id), field_text(event, FIELD_NAME));
    if (phase == 'f' && *field_text(event, FIELD_BP) != 'e') {
        item.kind = ITEM_FLOW_TO_NEXT;
        rank = RANK_FIRST;
    }
    if (phase != 's')
        add_flow(chrome, thread, item, EVENT_FLOW_IN, rank);
    if (phase != 'f')
        add_flow(chrome, thread, item, EVENT_FLOW_OUT, rank);
}

void chrome_bound_flows(Chrome *chrome, const RawEvent *event, ChromeThread *thread, int64_t ns,
                        int64_t rank) {
    if (event->fields[FIELD_BIND_ID].type == TOKEN_ABSENT)
        return;
    Item item = { ns, hash_text(HASH_START, field_text(event, FIELD_BIND_ID)), .kind = ITEM_EVENT };
    if (field_is_true(event, FIELD_FLOW_IN))
        add_flow(chrome, thread, item, EVENT_FLOW_IN, rank);
    if (field_is_true(event, FIELD_FLOW_OUT))
        add_flow(chrome, thread, item, EVENT_FLOW_OUT, rank);
}
