#include "daemon/sink/file_sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "daemon/lib/base/limit.h"
#include "daemon/runtime/closer.h"
#include "daemon/sink/spool.h"
#include "ipc/clock.h"

#define CHUNK_OVERHEAD 64 /* its frame and its entry in the index */

typedef struct FileSink {
    Spool spool;
    Channel *channel; /* valid until the sink is closed, and until the `done` of that */
    bool is_in_state_folder;
    Charge charge;
    GHashTable *process_bytes; /* what each process has in the file, by its row */
    uint64_t counted_cpu_ns;
    SinkCallback *done; /* of the close */
    void *context;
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
    /* The session is saved as stopped next,
     * which also syncs the folder. tracedctl syncs a file of its own. */
    if (is_written && item->is_last && file->is_in_state_folder && fsync(file->fd) < 0)
        return fail_errno(error, errno, "cannot write the capture");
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
    g_hash_table_unref(file->process_bytes);
    g_free(file->path);
}

/*
 * The last quarter of a shared session's room is kept from a process that has filled half of it alone.
 * Otherwise that process would stop the session for all the others. A lossless session stops instead.
 */
static bool is_over_share(const FileSink *file, uint64_t n_own_bytes) {
    const Channel *channel = file->channel;
    uint64_t room = channel->spec->max_bytes ?: UINT64_MAX;
    if (!channel_is_shared(channel) || channel->spec->lossless)
        return false;
    if (file->is_in_state_folder)
        room = MIN(room, file->charge.amount +
                             quotas_left(file->charge.quotas, channel->owner, RESOURCE_STORED_BYTES));
    return channel->totals.n_bytes > room / 4 * 3 && n_own_bytes > room / 2;
}

static bool queue_chunk(FileSink *file, SharedChunk *shared, size_t size) {
    Channel *channel = file->channel;
    Pb__Overhead *overhead = &channel->overhead;
    void *process = GUINT_TO_POINTER(shared->process);
    uint64_t n_own_bytes = GPOINTER_TO_SIZE(g_hash_table_lookup(file->process_bytes, process));
    if (is_over_share(file, n_own_bytes)) {
        spool_drop_chunk(&file->spool, shared);
        channel_warn(
            channel,
            "process %" PRId64 " has filled half of the session, so its further events are lost and the "
            "other processes go on; record less of it, or raise --stop-at-size or the daemon's --max-stored",
            tables_process(channel->tables, shared->process)->pid);
        return false;
    }
    if (!spool_add_chunk(&file->spool.sink, shared)) {
        PB_SET(overhead, lost_in_write_queue, overhead->lost_in_write_queue + shared->chunk->info.n_events);
        channel_warn(channel,
                     "events were lost because writing fell behind; %sraise the daemon's --max-write-queue",
                     channel->spec->lossless ? "" : "try --lossless, or ");
        return false;
    }
    g_hash_table_insert(file->process_bytes, process, GSIZE_TO_POINTER(n_own_bytes + size));

    uint64_t n_queued = file->spool.n_queued_bytes, cpu_ns = file->spool.cpu_ns;
    PB_SET(overhead, peak_write_queue_bytes, MAX(overhead->peak_write_queue_bytes, n_queued));
    PB_SET(overhead, write_queue_limit_bytes, limits.queued_bytes);
    PB_SET(overhead, write_cpu_ns, overhead->write_cpu_ns + cpu_ns - file->counted_cpu_ns);
    file->counted_cpu_ns = cpu_ns;
    return true;
}

static bool add_chunk(Sink *sink, SharedChunk *shared) {
    FileSink *file = (FileSink *)sink;
    Channel *channel = file->channel;
    size_t size = shared->chunk->size + CHUNK_OVERHEAD;
    if (!queue_chunk(file, shared, size))
        return false;
    channel->totals.n_bytes += size;
    g_autoptr(GError) error = NULL;
    if (file->is_in_state_folder && !charge_set(&file->charge, channel->totals.n_bytes, &error))
        channel_abort(channel, error->message, true);
    /* This leaves room for one more chunk, which is open already. */
    if (channel->spec->max_bytes && channel->totals.n_bytes + size >= channel->spec->max_bytes)
        channel_abort(channel, "it reached --stop-at-size", false);
    return true;
}

/* After a failed write, the events that were queued but never reached the file count as lost. */
static void on_closed(void *context, uint64_t size, const GError *error) {
    FileSink *file = context;
    SessionTotals *totals = &file->channel->totals;
    uint64_t n_written = file->writer ? file_writer_totals(file->writer).n_events : 0;
    if (error) {
        totals->n_lost += totals->n_events - MIN(totals->n_events, n_written);
        totals->n_events = n_written;
    }
    file->done(file->context, size, error);
}

static void close_file(Sink *sink, SinkEnd end, GBytes *all_tables, SinkCallback *done, void *context) {
    FileSink *file = (FileSink *)sink;
    if (end == SINK_DISCARD) {
        charge_refund(&file->charge);
        spool_discard(&file->spool, file->path ? -1 : file->fd);
    }
    file->done = done;
    file->context = context;
    spool_close(&file->spool, all_tables, done ? on_closed : NULL, file);
}

static bool add_file(Channel *channel, FileSink given, GError **error) {
    static const SpoolOps spool_ops = { write_item, on_failure, free_file };
    static const SinkOps sink_ops = { .tables = spool_add_tables,
                                      .chunk = add_chunk,
                                      .flush = spool_flush,
                                      .commit = spool_commit,
                                      .is_congested = spool_is_congested,
                                      .close = close_file };
    FileSink *file = g_memdup2(&given, sizeof(given));
    file->spool.sink = (Sink){ &sink_ops, .is_storage = true };
    file->channel = channel;
    file->process_bytes = g_hash_table_new(NULL, NULL);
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
