#include "daemon/sink/file_sink.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/runtime/closer.h"
#include "daemon/sink/spool.h"
#include "ipc/clock.h"

#define CHUNK_OVERHEAD 64 /* its frame and its entry in the index */

typedef struct FileSink {
    Spool spool;
    Channel *channel; /* valid until the sink is closed */
    bool is_in_state_folder;
    Charge charge;
    /* These belong to the worker. */
    char *path; /* of a file that it must create, or NULL */
    int fd;
    FileWriter *writer;
} FileSink;

/* The file gets a fresh inode, so that an export which still reads the former file is not disturbed. */
static bool create_file(FileSink *file, GError **error) {
    unlink(file->path);
    file->fd = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file->fd < 0)
        return fail_errno(error, errno, "cannot create %s", file->path);
    file->writer = file_writer_new(file->fd, false);
    return true;
}

static bool write_to(FileWriter *writer, const SpoolItem *item, GError **error) {
    if (item->is_last)
        return file_writer_finish(writer, item->tables, error);
    if (item->tables)
        return file_writer_add_tables(writer, item->tables, error);
    if (item->shared)
        return file_writer_add_chunk(writer, item->shared->chunk, error);
    return file_writer_flush(writer, error);
}

static bool write_item(Spool *spool, const SpoolItem *item, GError **error) {
    FileSink *file = (FileSink *)spool;
    if (!file->writer && !create_file(file, error))
        return false;
    bool is_written = write_to(file->writer, item, error);
    spool->n_written_bytes = file_writer_totals(file->writer).n_bytes;
    return is_written;
}

static void on_failure(Spool *spool, const GError *error) {
    channel_abort(((FileSink *)spool)->channel, error->message, true);
}

static void free_file(Spool *spool) {
    g_autofree FileSink *file = (FileSink *)spool;
    charge_refund(&file->charge);
    close_later(file->fd);
    file_writer_free(file->writer);
    g_free(file->path);
}

static bool add_chunk(Sink *sink, SharedChunk *shared) {
    FileSink *file = (FileSink *)sink;
    Channel *channel = file->channel;
    if (!spool_add_chunk(sink, shared))
        return false;
    size_t size = shared->chunk->size + CHUNK_OVERHEAD;
    channel->totals.n_bytes += size;
    g_autoptr(GError) error = NULL;
    if (file->is_in_state_folder && !charge_set(&file->charge, channel->totals.n_bytes, &error))
        channel_abort(channel, error->message, true);
    /* This leaves room for one more chunk, which is open already. */
    if (channel->spec->max_bytes && channel->totals.n_bytes + size >= channel->spec->max_bytes)
        channel_abort(channel, "it reached --stop-at-size", false);
    return true;
}

static void close_file(Sink *sink, SinkEnd end, GBytes *all_tables, SinkCallback *done, void *context) {
    FileSink *file = (FileSink *)sink;
    if (end == SINK_DISCARD) {
        charge_refund(&file->charge);
        spool_discard(&file->spool, file->path ? -1 : file->fd);
    }
    spool_close(&file->spool, all_tables, done, context);
}

static bool add_file(Channel *channel, FileSink given, GError **error) {
    static const SpoolOps spool_ops = { write_item, on_failure, free_file };
    static const SinkOps sink_ops = { .tables = spool_add_tables,
                                      .chunk = add_chunk,
                                      .flush = spool_flush,
                                      .is_congested = spool_is_congested,
                                      .close = close_file };
    FileSink *file = g_memdup2(&given, sizeof(given));
    file->spool.sink = (Sink){ &sink_ops, .is_storage = true };
    file->channel = channel;
    file->charge = charge_open(channel->runtime->quotas, channel->owner, RESOURCE_STORED_BYTES);
    if (!spool_open(&file->spool, &spool_ops, channel->runtime, error)) {
        free_file(&file->spool);
        return false;
    }
    charge_force(&file->charge, file->is_in_state_folder ? channel->totals.n_bytes : 0);
    channel_add_sink(channel, &file->spool.sink);
    /* This has the file created now, though the session may stay idle for long. */
    spool_flush(&file->spool.sink, monotonic_ns(), false, NULL, NULL);
    return true;
}

bool file_sink_create(Channel *channel, const char *path, GError **error) {
    return add_file(channel, (FileSink){ .is_in_state_folder = true, .path = g_strdup(path), .fd = -1 },
                    error);
}

bool file_sink_open(Channel *channel, int fd, GError **error) {
    return add_file(channel, (FileSink){ .fd = fd, .writer = file_writer_new(fd, false) }, error);
}

bool file_sink_resume(Channel *channel, int fd, FileWriter *writer, GError **error) {
    return add_file(channel, (FileSink){ .is_in_state_folder = true, .fd = fd, .writer = writer }, error);
}
