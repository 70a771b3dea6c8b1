/* Turns an event's text into the parts of an item: its thread, site, arguments and place. */
#include "daemon/lib/import/chrome/state.h"
#include "daemon/lib/import/numbers.h"

ChromeThread *chrome_thread(Chrome *chrome, const char *pid, const char *tid) {
    ImportThread *entry = thread_table_thread(import_threads(chrome->writer), pid, tid);
    if (!entry->user) {
        ChromeThread *thread = entry->user = g_new(ChromeThread, 1);
        *thread = (ChromeThread){ entry, thread, .clock_ns = INT64_MIN, .edge_ns = INT64_MAX };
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

Value chrome_value(const RawEvent *event, const Token *token) {
    const char *text = token_text(event, token);
    Value value = { token->type == TOKEN_JSON ? VALUE_JSON : VALUE_STRING, token->size, .bytes = text };
    if (token->type == TOKEN_NUMBER)
        parse_number(text, &value);
    return token->type == TOKEN_BOOL ? (Value){ VALUE_BOOL, .natural = *text == 't' } : value;
}

void chrome_pack_arg(Chrome *chrome, const char *key, const Value *value) {
    args_pack(chrome->args, chrome_site(chrome, PB__SITE__KIND__ARG, key, ""), value);
}

/* A list that holds a zero byte is refused, since yajl's trees would end its string there. */
yajl_val chrome_parse_list(const RawEvent *event, const Token *token) {
    const char *text = token_text(event, token);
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
static bool pack_repeated(Chrome *chrome, const char *key, const RawEvent *event, const Token *token) {
    g_auto(yajl_val) list = chrome_parse_list(event, token);
    if (!list || list->u.array.len < 2)
        return false;
    for (size_t i = 0; i < list->u.array.len; i++) {
        Value value = element_value(list->u.array.values[i]);
        chrome_pack_arg(chrome, key, &value);
    }
    return true;
}

static void pack_token(Chrome *chrome, const RawEvent *event, const char *key, const Token *token) {
    if (chrome->own && pack_repeated(chrome, key, event, token))
        return;
    Value value = chrome_value(event, token);
    if (value.size > CHUNK_MAX_BYTES) {
        import_count(chrome->writer, "arguments over 16 KiB, cut", event->offset);
        value.size = CHUNK_MAX_BYTES + 1; /* the chunk writer cuts it, and marks the cut */
    }
    chrome_pack_arg(chrome, key, &value);
}

void chrome_pack_args(Chrome *chrome, const RawEvent *event) {
    if (event->fields[FIELD_ARGS].type != TOKEN_ABSENT)
        pack_token(chrome, event, "args", &event->fields[FIELD_ARGS]);
    for (guint i = 0; i < event->args->len; i++) {
        const RawArg *arg = &g_array_index(event->args, RawArg, i);
        pack_token(chrome, event, token_text(event, &arg->key), &arg->value);
    }
}

const Token *chrome_find_arg(const RawEvent *event, const char *key) {
    static const Token absent;
    for (guint i = 0; i < event->args->len; i++) {
        const RawArg *arg = &g_array_index(event->args, RawArg, i);
        if (g_str_equal(token_text(event, &arg->key), key))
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
