#include "daemon/sink/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk_reader.h"
#include "daemon/lib/capture/chunk_writer.h"
#include "daemon/lib/capture/frame.h"
#include "daemon/runtime/closer.h"
#include "daemon/runtime/interrupt.h"
#include "daemon/runtime/worker.h"
#include "proto/control.pb-c.h"

/* Waking the thread for every chunk would cost more than writing it. */
#define WAKE_AT_BYTES MIB

/* One of: tables, a chunk, a flush, or the close. */
typedef struct Item {
    GList link;
    Spool *spool;
    GBytes *tables;
    Chunk *chunk;
    int64_t watermark_ns;
    bool closes;
    SpoolCallback *done;
    void *context;
    uint64_t size;
    const GError *error;
} Item;

struct Spool {
    Loop *loop;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    GQueue items;
    _Atomic size_t n_queued_bytes;
    _Atomic bool discarding;

    /* The drain thread's. */
    bool is_follower;
    size_t n_unannounced_bytes, largest_tables;
    GHashTable *dropped; /* thread and stream -> ChunkInfo, summed over the chunks dropped in a row */
    SpoolCallback *on_failure;
    void *context;

    /* The spool thread's, though the descriptor is closed only after it has ended. */
    char *path;
    int fd;
    uid_t sender;
    FileWriter *writer; /* NULL for a follower */
    GError *error;
};

static bool write_live(Spool *spool, const Item *item) {
    Pb__LiveItem live = PB__LIVE_ITEM__INIT;
    uint8_t packed_head[256];
    if (item->tables) {
        live.has_tables = true;
        live.tables.data = (uint8_t *)g_bytes_get_data(item->tables, &live.tables.len);
    } else if (item->chunk) {
        Pb__ChunkHead head = chunk_info_to_head(&item->chunk->info);
        PB_SET(&live, chunk_head,
               ((ProtobufCBinaryData){ pb__chunk_head__pack(&head, packed_head), packed_head }));
        PB_SET(&live, chunk_data, ((ProtobufCBinaryData){ item->chunk->size, item->chunk->data }));
    } else {
        PB_SET(&live, watermark_ns, item->watermark_ns);
    }

    uint32_t size = pb__live_item__get_packed_size(&live);
    g_autofree uint8_t *packet = g_malloc(sizeof(size) + size);
    pb__live_item__pack(&live, mempcpy(packet, &size, sizeof(size)));
    return write_fully(spool->fd, packet, sizeof(size) + size) == sizeof(size) + size ||
           fail_errno(&spool->error, errno, "cannot write to a follower");
}

static bool write_item(Spool *spool, const Item *item) {
    if (!spool->writer)
        return write_live(spool, item);
    if (item->closes)
        return file_writer_finish(spool->writer, item->tables, &spool->error);
    if (item->tables)
        return file_writer_add_tables(spool->writer, item->tables, &spool->error);
    if (item->chunk)
        return file_writer_add_chunk(spool->writer, item->chunk, &spool->error);
    return file_writer_flush(spool->writer, &spool->error);
}

static void report_failure(void *context) {
    Spool *spool = context;
    if (spool->on_failure)
        spool->on_failure(spool->context, 0, spool->error);
}

static void spool_free(Spool *spool) {
    close_passed(spool->sender, spool->fd);
    file_writer_free(spool->writer);
    g_clear_error(&spool->error);
    g_hash_table_unref(spool->dropped);
    g_free(spool->path);
    g_free(spool);
}

static void report_done(void *context) {
    g_autofree Item *item = context;
    if (item->done)
        item->done(item->context, item->size, item->error);
    if (item->closes) {
        pthread_join(item->spool->thread, NULL);
        spool_free(item->spool);
    }
}

static size_t item_size(const Item *item) {
    return sizeof(Item) + (item->chunk ? item->chunk->size : 0) +
           (item->tables ? g_bytes_get_size(item->tables) : 0);
}

static void handle_item(Spool *spool, Item *item) {
    if (!spool->error && !spool->discarding && !write_item(spool, item))
        loop_post(spool->loop, report_failure, spool);
    spool->n_queued_bytes -= item_size(item);
    g_clear_pointer(&item->tables, g_bytes_unref);
    g_clear_pointer(&item->chunk, g_free);

    item->size = spool->writer ? file_writer_totals(spool->writer).n_bytes : 0;
    item->error = spool->error;
    if (item->done || item->closes)
        loop_post(spool->loop, report_done, item);
    else
        g_free(item);
}

/* A fresh inode, so that an export still reading the file before is left in peace. */
static void create_file(Spool *spool) {
    unlink(spool->path);
    spool->fd = open(spool->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (spool->fd >= 0) {
        spool->writer = file_writer_new(spool->fd, false);
        return;
    }
    fail_errno(&spool->error, errno, "cannot create %s", spool->path);
    loop_post(spool->loop, report_failure, spool);
}

static void *write_queue(void *context) {
    Spool *spool = context;
    interrupt_allow();
    if (spool->path)
        create_file(spool);

    for (bool closed = false; !closed;) {
        pthread_mutex_lock(&spool->lock);
        while (g_queue_is_empty(&spool->items))
            pthread_cond_wait(&spool->has_work, &spool->lock);
        Item *item = (Item *)g_queue_pop_head_link(&spool->items);
        pthread_mutex_unlock(&spool->lock);
        closed = item->closes;
        handle_item(spool, item);
    }
    return NULL;
}

Spool *spool_new(Loop *loop, SpoolTarget target, SpoolCallback *on_failure, void *context, GError **error) {
    Spool *spool = g_new(Spool, 1);
    *spool = (Spool){
        .loop = loop,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .is_follower = target.is_follower,
        .dropped = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .on_failure = on_failure,
        .context = context,
        .path = g_strdup(target.path),
        .fd = target.path ? -1 : target.fd,
.sender = target.is_follower ? target.sender : NO_SENDER,
        .writer = target.path || target.is_follower ? NULL : target.resumed ?: file_writer_new(target.fd, false),
    };
    if (thread_start(&spool->thread, "spool", write_queue, spool, error))
        return spool;
    spool_free(spool);
    return NULL;
}

static void enqueue(Spool *spool, Item contents, bool urgent) {
    Item *item = g_memdup2(&contents, sizeof(contents));
    item->spool = spool;
    spool->n_queued_bytes += item_size(item);
    spool->n_unannounced_bytes += item_size(item);
    pthread_mutex_lock(&spool->lock);
    g_queue_push_tail_link(&spool->items, &item->link);
    pthread_mutex_unlock(&spool->lock);
    if (urgent || spool->n_unannounced_bytes >= WAKE_AT_BYTES) {
        spool->n_unannounced_bytes = 0;
        pthread_cond_signal(&spool->has_work);
    }
}

/* Tables cannot be dropped as chunks can, so a reader that falls far behind on them is cut off. */
void spool_add_tables(Spool *spool, GBytes *packed) {
    spool->largest_tables = MAX(spool->largest_tables, g_bytes_get_size(packed));
    if (spool->is_follower && spool->n_queued_bytes > 2 * limits.queued_bytes + spool->largest_tables)
        interrupt_writer(spool->thread, spool->fd);
    enqueue(spool, (Item){ .tables = g_bytes_ref(packed) }, false);
}

bool spool_is_congested(const Spool *spool) {
    return spool->n_queued_bytes > limits.queued_bytes / 2;
}

/* A chunk that holds only the gap for `lost`, timed from the base of the chunk that it will join. */
static Chunk *gap_chunk(const ChunkInfo *lost, int64_t base_ns) {
    Chunk *chunk = NULL;
    g_autofree ChunkWriter *writer = g_new(ChunkWriter, 1);
    chunk_writer_init(writer, lost->thread, lost->stream, chunk_keep, &chunk);
    writer->cursor_ns = base_ns;
    chunk_writer_add(writer, &(Event){ .kind = EVENT_GAP,
                                       .explicit_time = true,
                                       .ns = MIN(lost->base_ns, base_ns),
                                       .id = MAX(MIN(lost->max_ns, base_ns) - lost->base_ns, 0),
                                       .count = lost->n_lost });
    chunk_writer_flush(writer);
    return chunk;
}

static Chunk *prepend_gap(Chunk *chunk, const ChunkInfo *lost) {
    g_autofree Chunk *gap = gap_chunk(lost, chunk->info.base_ns);
    ChunkReader reader;
    chunk_reader_init(&reader, chunk, 0, NULL);
    size_t events_offset = reader.at - chunk->data;

    chunk = g_realloc(chunk, sizeof(Chunk) + chunk->size + gap->size);
    memmove(chunk->data + events_offset + gap->size, chunk->data + events_offset,
            chunk->size - events_offset);
    memcpy(chunk->data + events_offset, gap->data, gap->size);
    chunk->size += gap->size;
    chunk->info.kinds |= gap->info.kinds;
    chunk->info.n_lost += gap->info.n_lost;
    chunk->info.min_ns = MIN(chunk->info.min_ns, gap->info.min_ns);
    return chunk;
}

bool spool_add_chunk(Spool *spool, Chunk *chunk) {
    void *key = GSIZE_TO_POINTER((uint64_t)chunk->info.thread * N_STREAMS + chunk->info.stream);
    ChunkInfo *lost = g_hash_table_lookup(spool->dropped, key);
    if (spool->n_queued_bytes < limits.queued_bytes) {
        enqueue(spool, (Item){ .chunk = lost ? prepend_gap(chunk, lost) : chunk }, false);
        g_hash_table_remove(spool->dropped, key);
        return true;
    }

    if (!lost) {
        g_hash_table_insert(spool->dropped, key, lost = g_memdup2(&chunk->info, sizeof(ChunkInfo)));
        lost->n_lost = 0;
    }
    lost->n_lost += chunk->info.n_events + chunk->info.n_lost;
    lost->max_ns = chunk->info.max_ns;
    lost->sequence = chunk->info.sequence;
    g_free(chunk);
    return false;
}

void spool_flush(Spool *spool, int64_t watermark_ns, SpoolCallback *done, void *context) {
    if (done || spool->n_queued_bytes < limits.queued_bytes)
        enqueue(spool, (Item){ .watermark_ns = watermark_ns, .done = done, .context = context }, true);
}

void spool_abandon(Spool *spool) {
    spool->discarding = true;
    if (!spool->path)
        interrupt_writer(spool->thread, spool->fd);
}

void spool_close(Spool *spool, GBytes *all_tables, SpoolCallback *done, void *context) {
    spool->on_failure = NULL;
    if (!all_tables)
        spool_abandon(spool);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, spool->dropped);
    for (ChunkInfo *lost; g_hash_table_iter_next(&iterator, NULL, (void **)&lost);) {
        Chunk *gap = gap_chunk(lost, lost->max_ns);
        gap->info.sequence = lost->sequence + 1;
        enqueue(spool, (Item){ .chunk = gap }, false);
    }
    enqueue(spool,
            (Item){ .tables = all_tables ? g_bytes_ref(all_tables) : NULL,
                    .closes = true,
                    .done = done,
                    .context = context },
            true);
}
