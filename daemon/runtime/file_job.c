#include "daemon/runtime/file_job.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/runtime/log.h"
#include "ipc/clock.h"

#define RETRY_NS NS_PER_S

typedef struct FileJob {
    Worker *worker;
    char *path;
    GBytes *contents;
    GError *error; /* the worker's, until the job is done */
    char *failure;
    Timer retry_timer;
} FileJob;

static GHashTable *latest_jobs; /* by path, until they have succeeded */
static bool is_finishing;

/*
 * A full disk has no room for a second copy, but the file's first page is allocated already. The contents
 * replace the old ones in one write, so only a power cut before the sync can tear them.
 */
static bool overwrite_first_page(const char *path, GBytes *contents) {
    size_t size;
    const void *data = g_bytes_get_data(contents, &size);
    g_auto(Descriptor) fd = open(path, O_WRONLY | O_CLOEXEC);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && size <= MIN(4 * KIB, (size_t)status.st_blocks * 512) &&
           pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0 && fsync(fd) == 0;
}

static void replace_file(void *context) {
    FileJob *job = context;
    g_file_set_contents_full(job->path, g_bytes_get_data(job->contents, NULL),
                             (gssize)g_bytes_get_size(job->contents),
                             G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, &job->error);
    if (g_error_matches(job->error, G_FILE_ERROR, G_FILE_ERROR_NOSPC) &&
        overwrite_first_page(job->path, job->contents))
        g_clear_error(&job->error);
}

static FileJob *latest_job(const char *path) {
    return latest_jobs ? g_hash_table_lookup(latest_jobs, path) : NULL;
}

static void job_free(FileJob *job) {
    if (latest_job(job->path) == job)
        g_hash_table_remove(latest_jobs, job->path);
    timer_disarm(&job->retry_timer);
    g_free(job->path);
    g_free(job->failure);
    g_bytes_unref(job->contents);
    g_free(job);
}

static void finish_job(void *context) {
    FileJob *job = context;
    g_autoptr(GError) error = g_steal_pointer(&job->error);
    if (error && (!job->failure || is_finishing))
        log_line(LOG_ERR, "a session or a snapshot may not survive a restart: %s", error->message);
    if (!error || latest_job(job->path) != job || is_finishing) {
        job_free(job);
        return;
    }
    job->failure = job->failure ?: g_strdup(error->message);
    timer_arm(&job->retry_timer, worker_loop(job->worker), monotonic_ns() + RETRY_NS);
}

static void submit(void *context) {
    FileJob *job = context;
    timer_disarm(&job->retry_timer);
    worker_submit(job->worker, replace_file, finish_job, job);
}

/* A job that is with the worker is freed when it is done. */
static void supersede(const char *path) {
    FileJob *job = latest_job(path);
    if (job && job->retry_timer.position)
        job_free(job);
    else if (job)
        g_hash_table_remove(latest_jobs, path);
}

void file_replace_on(Worker *worker, char *path, GBytes *contents) {
    supersede(path);
    FileJob *job = g_new(FileJob, 1);
    *job = (FileJob){ worker, path, contents, .retry_timer = { .callback = submit, .context = job } };
    latest_jobs = latest_jobs ?: g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(latest_jobs, path, job);
    submit(job);
}

static void remove_file(void *path) {
    unlink(path);
    g_free(path);
}

void file_remove_on(Worker *worker, char *path) {
    supersede(path);
    worker_submit(worker, remove_file, NULL, path);
}

const char *file_failure(const char *path) {
    const FileJob *job = latest_job(path);
    return job ? job->failure : NULL;
}

void file_jobs_finish(void) {
    is_finishing = true;
    g_autoptr(GList) jobs = latest_jobs ? g_hash_table_get_values(latest_jobs) : NULL;
    for (GList *link = jobs; link; link = link->next)
        if (((FileJob *)link->data)->retry_timer.position)
            submit(link->data);
}
