#include "daemon/runtime/file_job.h"

#include <unistd.h>

#include "daemon/runtime/log.h"

typedef struct FileJob {
    char *path;
    GBytes *contents;
} FileJob;

static void replace_file(void *context) {
    g_autofree FileJob *job = context;
    g_autofree char *path = job->path;
    g_autoptr(GBytes) contents = job->contents;
    g_autoptr(GError) error = NULL;
    if (!g_file_set_contents_full(path, g_bytes_get_data(contents, NULL), (gssize)g_bytes_get_size(contents),
                                  G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600,
                                  &error))
        log_line(LOG_ERR, "a session or a snapshot may not survive a restart: %s", error->message);
}

void file_replace_on(Worker *worker, char *path, GBytes *contents) {
    worker_submit(worker, replace_file, NULL, g_memdup2(&(FileJob){ path, contents }, sizeof(FileJob)));
}

static void remove_file(void *path) {
    unlink(path);
    g_free(path);
}

void file_remove_on(Worker *worker, char *path) {
    worker_submit(worker, remove_file, NULL, path);
}
