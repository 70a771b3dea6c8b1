#include "daemon/lib/import/thread_table.h"

#include <math.h>

#include "daemon/lib/import/numbers.h"

/* Ids that are text get numbers from here on, which is above the kernel's largest pid. */
#define FIRST_INVENTED_ID 6000000

struct ThreadTable {
    GHashTable *processes; /* by pid */
    GHashTable *threads;   /* a set, by pid and tid */
    GPtrArray *used_processes, *used_threads;
    size_t size;
    ImportThread *latest; /* the last that was asked for */
    int64_t next_invented_id;
};

static void process_free(void *process) {
    pb__process__free_unpacked(((ImportProcess *)process)->row, NULL);
    g_free(process);
}

static void thread_free(void *pointer) {
    ImportThread *thread = pointer;
    pb__thread__free_unpacked(thread->row, NULL);
    g_free((char *)thread->pid);
    g_free((char *)thread->tid);
    g_free(thread->user);
    g_free(thread);
}

static guint thread_hash(const void *key) {
    const ImportThread *thread = key;
    return g_str_hash(thread->pid) * 0x9e3779b1 + g_str_hash(thread->tid);
}

static gboolean thread_equal(const void *left, const void *right) {
    const ImportThread *a = left, *b = right;
    return g_str_equal(a->tid, b->tid) && g_str_equal(a->pid, b->pid);
}

ThreadTable *thread_table_new(void) {
    ThreadTable table = {
        .processes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, process_free),
        .threads = g_hash_table_new_full(thread_hash, thread_equal, thread_free, NULL),
        .used_processes = g_ptr_array_new(),
        .used_threads = g_ptr_array_new(),
        .next_invented_id = FIRST_INVENTED_ID,
    };
    return g_memdup2(&table, sizeof(table));
}

void thread_table_free(ThreadTable *table) {
    g_hash_table_unref(table->processes);
    g_hash_table_unref(table->threads);
    g_ptr_array_unref(table->used_processes);
    g_ptr_array_unref(table->used_threads);
    g_free(table);
}

void row_set_text(char **field, const char *text) {
    if (!*text)
        return;
    if (**field) /* an empty one is the default, which is static */
        g_free(*field);
    *field = g_strdup(text);
}

/* An id that viewers cannot show as a number serves as the name, until a better one comes. */
static int64_t parse_id(ThreadTable *table, const char *text, char **name) {
    Value value;
    bool numeric = parse_number(text, &value);
    /* Data frames turn ids into doubles, such as 12.0. */
    if (numeric && value.type == VALUE_DOUBLE) {
        numeric = fabs(value.real) <= 0x1p53 && value.real == trunc(value.real);
        value.integer = numeric ? (int64_t)value.real : 0;
    }
    if (!numeric || value.natural > INT32_MAX)
        row_set_text(name, text);
    return numeric ? value.integer : table->next_invented_id++;
}

ImportProcess *thread_table_process(ThreadTable *table, const char *pid) {
    ImportProcess *process = g_hash_table_lookup(table->processes, pid);
    if (!process) {
        process = g_new0(ImportProcess, 1);
        pb__process__init(process->row = g_new(Process, 1));
        process->row->pid = parse_id(table, pid, &process->row->name);
        g_hash_table_insert(table->processes, g_strdup(pid), process);
        table->size = MAX(table->size, g_hash_table_size(table->processes));
    }
    return process;
}

ImportThread *thread_table_thread(ThreadTable *table, const char *pid, const char *tid) {
    ImportThread key = { pid, tid };
    if (table->latest && thread_equal(table->latest, &key))
        return table->latest;

    ImportThread *thread = g_hash_table_lookup(table->threads, &key);
    if (!thread) {
        thread = g_new(ImportThread, 1);
        *thread = (ImportThread){ g_strdup(pid), g_strdup(tid), g_new(Thread, 1),
                                  thread_table_process(table, pid), .min_ns = INT64_MAX };
        pb__thread__init(thread->row);
        thread->row->tid = parse_id(table, tid, &thread->row->name);
        g_hash_table_add(table->threads, thread);
        table->size = MAX(table->size, g_hash_table_size(table->threads));
    }
    return table->latest = thread;
}

size_t thread_table_size(const ThreadTable *table) {
    return table->size;
}

uint32_t thread_table_use(ThreadTable *table, ImportThread *thread) {
    if (thread->row->id)
        return thread->row->id;

    ImportProcess *process = thread->process;
    if (!process->first_thread) {
        process->first_thread = thread;
        g_ptr_array_add(table->used_processes, process);
        process->row->id = table->used_processes->len;
    }
    g_ptr_array_add(table->used_threads, thread);
    thread->row->process = process->row->id;
    return thread->row->id = table->used_threads->len;
}

ImportThread *thread_table_by_id(const ThreadTable *table, uint32_t id) {
    return table->used_threads->pdata[id - 1];
}

void thread_table_store(const ThreadTable *table, Tables *tables) {
    for (guint i = 0; i < table->used_processes->len; i++)
        tables_put_process(tables, ((ImportProcess *)table->used_processes->pdata[i])->row);
    for (guint i = 0; i < table->used_threads->len; i++)
        tables_put_thread(tables, ((ImportThread *)table->used_threads->pdata[i])->row);
}
