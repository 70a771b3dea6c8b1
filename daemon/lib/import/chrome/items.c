/* Turns an event's text into the parts of an item: its thread, site, arguments and place. */
#include "daemon/lib/import/chrome/state.h"
#include "daemon/lib/import/numbers.h"

/* A deeper argument is kept as a string, since readers of JSON tend to recurse. */
#define MAX_JSON_DEPTH 64

ChromeThread *chrome_thread(Chrome *chrome, const char *pid, const char *tid) {
    ImportThread *entry = thread_table_thread(import_threads(chrome->writer), pid, tid);
    if (!entry->user) {
        ChromeThread *thread = entry->user = g_new(ChromeThread, 1);
        *thread = (ChromeThread){ entry, thread, .clock_ns = INT64_MIN, .edge_ns = INT64_MAX };
        g_hash_table_insert(chrome->threads_by_tid, (char *)entry->tid, thread);
        chrome->handler.stop |= import_is_full(chrome->writer);
    }
    return entry->user;
}

static CachedSite *cache_slot(Chrome *chrome, const char *name) {
    return &chrome->sites[g_str_hash(name) * 0x9e3779b1 >> 16 & (SITE_CACHE_SIZE - 1)];
}

/* Nearly every event repeats a name, and the cache finds it in a fraction of the time that interning takes.
 */
uint32_t chrome_site(Chrome *chrome, Pb__Site__Kind kind, const char *name, const char *category) {
    CachedSite *slot = cache_slot(chrome, name);
    if (slot->row && slot->kind == kind && g_str_equal(slot->row->name, name) &&
        g_str_equal(slot->row->category, category))
        return slot->row->id;

    Site site = PB__SITE__INIT;
    site.kind = kind;
    site.name = (char *)name;
    site.category = (char *)category;
    const Site *described =
        chrome->own && kind != PB__SITE__KIND__ARG ? g_hash_table_lookup(chrome->own_sites, &site) : NULL;
    *slot = (CachedSite){ tables_site(chrome->tables, tables_intern_site(chrome->tables, described ?: &site)),
                          kind };
    chrome->handler.stop |= import_is_full(chrome->writer);
    return slot->row->id;
}

void chrome_describe_site(Chrome *chrome, Site *site) {
    cache_slot(chrome, site->name)->row = NULL;
    g_hash_table_add(chrome->own_sites, site);
}

Value chrome_value(Chrome *chrome, const Token *token) {
    Value value = { VALUE_STRING, token->size, .bytes = token->text };
    if (token->type == TOKEN_BOOL)
        value = (Value){ VALUE_BOOL, .natural = *token->text == 't' };
    if (token->type == TOKEN_NUMBER)
        parse_number(token->text, &value);
    if (token->type != TOKEN_JSON)
        return value;

    token_append_json(g_string_truncate(chrome->json, 0), token);
    return (Value){ token->depth > MAX_JSON_DEPTH ? VALUE_STRING : VALUE_JSON, chrome->json->len,
                    .bytes = chrome->json->str };
}

void chrome_pack_arg(Chrome *chrome, const char *key, const Value *value) {
    args_pack(chrome->args, chrome_site(chrome, PB__SITE__KIND__ARG, key, ""), value);
}

/* A list that holds a zero byte is refused, since yajl's trees would end its string there. */
yajl_val chrome_parse_list(const Token *token) {
    const char *text = token->text;
    bool flat = token->type == TOKEN_JSON && token->depth == 1 && *text == '[' && !strstr(text, "\\u0000");
    return flat ? yajl_tree_parse(text, NULL, 0) : NULL;
}

static Value element_value(yajl_val element) {
    Value value = { VALUE_BOOL, .natural = YAJL_IS_TRUE(element) };
    if (YAJL_IS_NUMBER(element))
        parse_number(element->u.number.r, &value);
    else if (YAJL_IS_STRING(element))
        value = (Value){ VALUE_STRING, strlen(element->u.string), .bytes = element->u.string };
    else if (YAJL_IS_NULL(element))
        value = (Value){ VALUE_JSON, strlen("null"), .bytes = "null" };
    return value;
}

/* Our export writes a repeated key as a list. Returns false if the token is no such list. */
static bool pack_repeated(Chrome *chrome, const char *key, const Token *token) {
    g_auto(yajl_val) list = chrome_parse_list(token);
    if (!list || list->u.array.len < 2)
        return false;
    for (size_t i = 0; i < list->u.array.len; i++) {
        Value value = element_value(list->u.array.values[i]);
        chrome_pack_arg(chrome, key, &value);
    }
    return true;
}

static void pack_token(Chrome *chrome, const RawEvent *event, const char *key, const Token *token) {
    if (chrome->own && pack_repeated(chrome, key, token))
        return;
    Value value = chrome_value(chrome, token);
    if (value.size > CHUNK_MAX_BYTES) {
        import_count(chrome->writer, "arguments over 16 KiB, cut", event->offset);
        value.size = CHUNK_MAX_BYTES + 1; /* the chunk writer cuts it, and marks the cut */
    }
    chrome_pack_arg(chrome, key, &value);
}

void chrome_pack_args(Chrome *chrome, const RawEvent *event) {
    if (field_is_set(event, FIELD_ARGS))
        pack_token(chrome, event, "args", &event->fields[FIELD_ARGS]);
    for (guint i = 0; i < event->n_args; i++) {
        const RawArg *arg = &event->args[i];
        pack_token(chrome, event, arg->key.text, &arg->value);
    }
}

const Token *chrome_find_arg(const RawEvent *event, const char *key) {
    static const Token absent = { "" };
    for (guint i = 0; i < event->n_args; i++) {
        const RawArg *arg = &event->args[i];
        if (g_str_equal(arg->key.text, key))
            return &arg->value;
    }
    return &absent;
}

static bool is_counter(const Item *item) {
    return item->kind == ITEM_EVENT && item->event == EVENT_COUNTER_SET;
}

void chrome_add(Chrome *chrome, ChromeThread *thread, const Item *item, int64_t rank) {
    Place place = { item->ns, rank };
    bool is_from_kernel =
        item->kind == ITEM_EVENT && (item->event == EVENT_STATE || item->event == EVENT_SAMPLE);
    /* Our export has a thread's events in the order in which it made them, which explicit times do not
     * follow. */
    if (chrome->own && !is_from_kernel && !is_counter(item)) {
        if (!item->explicit_time)
            thread->clock_ns = MAX(thread->clock_ns, item->ns);
        place = (Place){ thread->clock_ns, RANK_FIRST };
    }
    import_add(chrome->writer, thread->entry, item, place, chrome->args);
}
