#include "daemon/lib/import/chrome/thread_table.h"

#include <math.h>

#include "daemon/lib/base/limit.h"
#include "daemon/lib/import/chrome/numbers.h"

/* For ids that are text. It is above the kernel's largest pid. */
#define FIRST_INVENTED_ID 6000000

struct Roster {
    GHashTable *processes; /* by pid */
    GHashTable *threads;   /* by pid, a newline and tid */
    GPtrArray *enrolled_processes, *enrolled_threads;
    GString *key;
    RosterThread *latest; /* the one that `key` names */
    int64_t next_invented_id;
};

static void process_free(void *process) {
    pb__process__free_unpacked(((RosterProcess *)process)->row, NULL);
    g_free(process);
}

static void thread_free(void *thread) {
    pb__thread__free_unpacked(((RosterThread *)thread)->row, NULL);
    g_free(thread);
}

Roster *roster_new(void) {
    Roster roster = {
        .processes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, process_free),
        .threads = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, thread_free),
        .enrolled_processes = g_ptr_array_new(),
        .enrolled_threads = g_ptr_array_new(),
        .key = g_string_new(NULL),
        .next_invented_id = FIRST_INVENTED_ID,
    };
    return g_memdup2(&roster, sizeof(roster));
}

void roster_free(Roster *roster) {
    g_hash_table_unref(roster->processes);
    g_hash_table_unref(roster->threads);
    g_ptr_array_unref(roster->enrolled_processes);
    g_ptr_array_unref(roster->enrolled_threads);
    g_string_free(roster->key, true);
    g_free(roster);
}

void row_set_text(char **field, const char *text) {
    if (!*text)
        return;
    if (**field) /* an empty one is the default, which is static */
        g_free(*field);
    *field = g_strdup(text);
}

/* An id that viewers cannot show as a number serves as the name, until a better one comes. */
static int64_t parse_id(Roster *roster, const char *text, char **name) {
    Value value;
    bool numeric = parse_number(text, &value);
    /* Data frames turn ids into doubles, such as 12.0. */
    if (numeric && value.type == VALUE_DOUBLE) {
        numeric = fabs(value.real) <= 0x1p53 && value.real == trunc(value.real);
        value.integer = numeric ? (int64_t)value.real : 0;
    }
    if (!numeric || value.natural > INT32_MAX)
        row_set_text(name, text);
    return numeric ? value.integer : roster->next_invented_id++;
}

RosterProcess *roster_process(Roster *roster, const char *pid) {
    RosterProcess *process = g_hash_table_lookup(roster->processes, pid);
    if (!process) {
        process = g_new0(RosterProcess, 1);
        pb__process__init(process->row = g_new(Process, 1));
        process->row->pid = parse_id(roster, pid, &process->row->name);
        g_hash_table_insert(roster->processes, g_strdup(pid), process);
    }
    return process;
}

static bool is_latest(const Roster *roster, const char *pid, const char *tid) {
    const char *key = roster->key->str;
    while (*pid && *pid == *key)
        pid++, key++;
    return !*pid && *key == '\n' && g_str_equal(key + 1, tid);
}

RosterThread *roster_thread(Roster *roster, const char *pid, const char *tid) {
    if (is_latest(roster, pid, tid))
        return roster->latest;

    g_string_append(g_string_append_c(g_string_assign(roster->key, pid), '\n'), tid);
    RosterThread *thread = g_hash_table_lookup(roster->threads, roster->key->str);
    if (!thread) {
        thread = g_new(RosterThread, 1);
        *thread = (RosterThread){ g_new(Thread, 1),    roster_process(roster, pid), thread,
                                  .min_ns = INT64_MAX, .edge_ns = INT64_MAX,        .clock_ns = INT64_MIN };
        pb__thread__init(thread->row);
        thread->row->tid = parse_id(roster, tid, &thread->row->name);
        g_hash_table_insert(roster->threads, g_strdup(roster->key->str), thread);
    }
    return roster->latest = thread;
}

bool roster_is_overfull(const Roster *roster) {
    return g_hash_table_size(roster->threads) > limits.import_threads ||
           g_hash_table_size(roster->processes) > limits.import_threads;
}

uint32_t roster_enrol(Roster *roster, RosterThread *thread) {
    if (thread->row->id)
        return thread->row->id;

    RosterProcess *process = thread->process;
    if (!process->first_thread) {
        process->first_thread = thread;
        g_ptr_array_add(roster->enrolled_processes, process);
        process->row->id = roster->enrolled_processes->len;
    }
    g_ptr_array_add(roster->enrolled_threads, thread);
    thread->row->process = process->row->id;
    return thread->row->id = roster->enrolled_threads->len;
}

RosterThread *roster_by_id(const Roster *roster, uint32_t id) {
    return roster->enrolled_threads->pdata[id - 1];
}

void roster_store(const Roster *roster, Tables *tables) {
    for (guint i = 0; i < roster->enrolled_processes->len; i++)
        tables_put_process(tables, ((RosterProcess *)roster->enrolled_processes->pdata[i])->row);
    for (guint i = 0; i < roster->enrolled_threads->len; i++)
        tables_put_thread(tables, ((RosterThread *)roster->enrolled_threads->pdata[i])->row);
}
