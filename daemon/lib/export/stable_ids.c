#include "daemon/lib/export/stable_ids.h"

typedef struct ThreadKey {
    bool is_secondary; /* The thread is not the first of its process. */
    int64_t pid, tid;
} ThreadKey;

static int compare_keys(const void *left, const void *right) {
    const ThreadKey *a = left, *b = right;
    if (a->is_secondary != b->is_secondary)
        return a->is_secondary - b->is_secondary;
    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

static ThreadKey key_of(int64_t pid, int64_t tid) {
    return (ThreadKey){ pid != tid, pid, tid };
}

static GArray *list_keys(const Tables *tables) {
    GArray *keys = g_array_new(false, false, sizeof(ThreadKey));
    for (uint32_t id = 1; id < tables_n_processes(tables); id++) {
        ThreadKey key = key_of(tables_process(tables, id)->pid, tables_process(tables, id)->pid);
        g_array_append_val(keys, key);
    }
    for (uint32_t id = 1; id < tables_n_threads(tables); id++) {
        const Thread *thread = tables_thread(tables, id);
        ThreadKey key = key_of(tables_process(tables, thread->process)->pid, thread->tid);
        g_array_append_val(keys, key);
    }
    g_array_sort(keys, compare_keys);

    ThreadKey *sorted = (ThreadKey *)keys->data;
    guint n_distinct = 0;
    for (guint i = 0; i < keys->len; i++)
        if (n_distinct == 0 || compare_keys(&sorted[n_distinct - 1], &sorted[i]) != 0)
            sorted[n_distinct++] = sorted[i];
    return g_array_set_size(keys, n_distinct);
}

/* Returns 0 for a thread that is not in the capture. */
static int64_t number_of(GArray *keys, int64_t pid, int64_t tid) {
    ThreadKey key = key_of(pid, tid);
    guint position;
    return g_array_binary_search(keys, &key, compare_keys, &position) ? position + 1 : 0;
}

Tables *tables_with_stable_ids(const Tables *tables) {
    Tables *copy = tables_new();
    g_autoptr(GBytes) packed = tables_pack(tables);
    tables_unpack(copy, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), NULL);
    g_autoptr(GArray) keys = list_keys(tables);

    for (uint32_t id = 1; id < tables_n_processes(tables); id++) {
        Process process = *tables_process(tables, id);
        process.pid = process.inner_pid = number_of(keys, process.pid, process.pid);
        process.parent_pid = number_of(keys, process.parent_pid, process.parent_pid);
        process.has_parent_pid &= process.parent_pid != 0;
        if (process.id)
            tables_put_process(copy, &process);
    }
    for (uint32_t id = 1; id < tables_n_threads(tables); id++) {
        Thread thread = *tables_thread(tables, id);
        thread.tid = thread.inner_tid =
            number_of(keys, tables_process(tables, thread.process)->pid, thread.tid);
        if (thread.id)
            tables_put_thread(copy, &thread);
    }
    return copy;
}
