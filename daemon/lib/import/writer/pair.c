/* Finds each end's begin: across threads for async spans, and within a thread for the others. */
#include "daemon/lib/import/writer/state.h"

typedef struct OpenBegin {
    uint64_t number; /* an async span's id, or another span's position */
    uint32_t site, thread;
} OpenBegin;

/* Returns how many begins lie up to and including the innermost with this name. Site 0 matches any. */
static guint find_begin(const Tables *tables, const GArray *open, uint32_t site) {
    for (guint depth = open->len; depth > 0 && open->len - depth < MAX_SEARCH; depth--) {
        uint32_t other = g_array_index(open, OpenBegin, depth - 1).site;
        if (!site || site == other || tables_name_id(tables, site) == tables_name_id(tables, other))
            return depth;
    }
    return 0;
}

static OpenBegin take_begin(GArray *open, guint depth) {
    OpenBegin begin = g_array_index(open, OpenBegin, depth - 1);
    g_array_remove_index(open, depth - 1);
    return begin;
}

static void count_open(ImportWriter *writer, GArray *open) {
    for (guint i = 0; i < open->len; i++)
        import_count(writer, LEFT_OPEN, NO_OFFSET);
    g_array_set_size(open, 0);
}

static bool match_async_end(const ImportWriter *writer, GArray *open, AsyncItem *end) {
    guint depth = find_begin(writer->tables, open, end->item.site);
    if (depth == 0)
        return false;
    OpenBegin begin = take_begin(open, depth);
    end->item.site = begin.site;
    end->item.number = begin.number;
    /* Our async ids hold within one process, and the file's may span several. */
    if (thread_table_by_id(writer->threads, end->thread)->process !=
        thread_table_by_id(writer->threads, begin.thread)->process)
        end->thread = begin.thread;
    return true;
}

bool import_pair_async(ImportWriter *writer, GError **error) {
    g_autoptr(GArray) open = g_array_new(false, false, sizeof(OpenBegin));
    g_autoptr(GString) args = g_string_new(NULL);
    uint64_t key = 0;
    for (const Record *record; (record = sorter_next(writer->async)); key = record->key.group) {
        if (record->key.group != key)
            count_open(writer, open);
        AsyncItem head = *(const AsyncItem *)record->data;
        if (head.item.event == EVENT_ASYNC_BEGIN) {
            g_array_append_vals(open, &(OpenBegin){ head.item.number, head.item.site, head.thread }, 1);
        } else if (!match_async_end(writer, open, &head)) {
            import_count(writer, STRAY_END, NO_OFFSET);
            continue;
        }
        g_string_append_len(args, (const char *)record->data + sizeof(head),
                            (gssize)(record->size - sizeof(head)));
        import_add(writer, thread_table_by_id(writer->threads, head.thread), &head.item,
                   item_place(&head.item), args);
    }
    count_open(writer, open);
    return sorter_check(writer->async, error);
}

bool import_count_stray_flows(ImportWriter *writer, GError **error) {
    uint64_t id = 0;
    bool started = false;
    for (const Record *record; (record = sorter_next(writer->flows)); id = record->key.group) {
        started = (started && record->key.group == id) || *(const bool *)record->data;
        if (!started)
            import_count(writer, STRAY_FLOW, NO_OFFSET);
    }
    return sorter_check(writer->flows, error);
}

/*
 * An end whose name matches no open begin is one of two things. Its begin may be missing, or its producer may
 * name ends as it likes, which formats allow. The first leaves the thread with more ends than begins.
 */
static void pair_end(ImportWriter *writer, GArray *open, uint32_t thread_id, const Item *end,
                     PackedArgs args) {
    guint depth = find_begin(writer->tables, open, end->site);
    if (depth == 0) {
        ImportThread *thread = thread_table_by_id(writer->threads, thread_id);
        if (open->len == 0 || thread->n_surplus_ends > 0) {
            thread->n_surplus_ends--;
            return import_count(writer, STRAY_END, NO_OFFSET);
        }
        import_count(writer, "ends named unlike any open span, which ended the innermost", NO_OFFSET);
        depth = open->len;
    }
    put_item(writer->ends, (RecordKey){ take_begin(open, depth).number, end->ns }, end, args);
}

/* This is a pass of its own, because nesting has to know at a begin whether the span outlasts its parent. */
bool import_pair_ends(ImportWriter *writer, GError **error) {
    g_autoptr(GArray) open = g_array_new(false, false, sizeof(OpenBegin));
    uint64_t group = 0, position = 0, n_too_deep = 0;
    for (const Record *record; writer->n_edges > 0 && (record = sorter_next(writer->items));) {
        Item item;
        PackedArgs args = get_item(record, &item);
        item.number = ++position;
        if (record->key.group != group) {
            count_open(writer, open);
            group = record->key.group;
            n_too_deep = 0;
        }
        if (item.kind == ITEM_BEGIN && open->len < CHUNK_MAX_DEPTH)
            g_array_append_vals(open, &(OpenBegin){ position, item.site }, 1);
        else if (item.kind == ITEM_BEGIN)
            n_too_deep++;
        else if (item.kind == ITEM_END && n_too_deep > 0)
            n_too_deep--;
        else if (item.kind == ITEM_END)
            pair_end(writer, open, group / N_STREAMS, &item, args);
    }
    count_open(writer, open);
    sorter_rewind(writer->items);
    return sorter_check(writer->items, error);
}
