/*
 * The processes and threads of an import. They are known by the text of their ids, since some producers use
 * names there. Only those that have events get a row in the capture.
 */
#pragma once

#include "daemon/lib/capture/tables.h"

typedef struct ImportThread ImportThread;

typedef struct ImportProcess {
    Process *row; /* its id is 0 until it has an event */
    ImportThread *first_thread;
} ImportProcess;

struct ImportThread {
    const char *pid, *tid;
    Thread *row; /* its id is 0 until it has an event */
    ImportProcess *process;
    void *user; /* for the importer; the table frees it with g_free() */

    /* The writer keeps these. */
    int64_t min_ns;
    int64_t n_surplus_ends; /* its ends minus its begins */
};

typedef struct ThreadTable ThreadTable;

ThreadTable *thread_table_new(void);
void thread_table_free(ThreadTable *table);

/* Each adds the entry if it is new. An id that is no small number also becomes the name. */
ImportProcess *thread_table_process(ThreadTable *table, const char *pid);
ImportThread *thread_table_thread(ThreadTable *table, const char *pid, const char *tid);
/* Returns the number of threads or of processes, whichever is larger. */
size_t thread_table_size(const ThreadTable *table);

/* Gives the thread an id if it has none, and returns the id. Ids follow the order of these calls. */
uint32_t thread_table_use(ThreadTable *table, ImportThread *thread);
ImportThread *thread_table_by_id(const ThreadTable *table, uint32_t id);
void thread_table_store(const ThreadTable *table, Tables *tables);

/* Replaces a string of a row that protobuf-c is to free, unless the new string is empty. */
void row_set_text(char **field, const char *text);
