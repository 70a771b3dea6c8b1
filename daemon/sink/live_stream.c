#include "daemon/sink/live_stream.h"

#include <errno.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/limit.h"
#include "daemon/lib/capture/file/frame.h"
#include "daemon/runtime/closer.h"
#include "daemon/runtime/interrupt.h"
#include "daemon/sink/spool.h"

typedef struct LiveStream {
    Spool spool;
    Channel *channel; /* valid until the sink is closed */
    int fd;
    Charge charge;
    size_t largest_tables;
    int64_t watermark_ns;
} LiveStream;

/* These streams have outlived their sessions. */
static GQueue closing_streams;

static bool write_item(Spool *spool, const SpoolItem *item, GError **error) {
    Pb__LiveItem live = PB__LIVE_ITEM__INIT;
    uint8_t packed_head[256];
    if (item->tables) {
        live.has_tables = true;
        live.tables.data = (uint8_t *)g_bytes_get_data(item->tables, &live.tables.len);
    } else if (item->shared) {
        const Chunk *chunk = item->shared->chunk;
        Pb__ChunkHead head = chunk_info_to_head(&chunk->info);
        PB_SET(&live, chunk_head,
               ((ProtobufCBinaryData){ pb__chunk_head__pack(&head, packed_head), packed_head }));
        PB_SET(&live, chunk_data, ((ProtobufCBinaryData){ chunk->size, (uint8_t *)chunk->data }));
    } else {
        PB_SET(&live, watermark_ns, item->watermark_ns);
    }

    uint32_t size = pb__live_item__get_packed_size(&live);
    g_autofree uint8_t *packet = g_malloc(sizeof(size) + size);
    pb__live_item__pack(&live, mempcpy(packet, &size, sizeof(size)));
    return write_fully(((LiveStream *)spool)->fd, packet, sizeof(size) + size) == sizeof(size) + size ||
           fail_errno(error, errno, "cannot write to a live stream");
}

static void close_stream(Sink *sink, SinkEnd end, GBytes *all_tables, SinkCallback *done, void *context) {
    LiveStream *stream = (LiveStream *)sink;
    if (end != SINK_FINISH)
        spool_discard(&stream->spool, stream->fd);
    g_queue_push_tail(&closing_streams, stream);
    spool_close(&stream->spool, all_tables, done, context);
}

void live_streams_cut_off(void) {
    for (GList *link = closing_streams.head; link; link = link->next)
        spool_discard(link->data, ((LiveStream *)link->data)->fd);
}

static void on_reader_gone(Spool *spool, G_GNUC_UNUSED const GError *error) {
    channel_remove_sink(((LiveStream *)spool)->channel, &spool->sink);
    close_stream(&spool->sink, SINK_DISCARD, NULL, NULL, NULL);
}

static void cut_off(Sink *sink) {
    on_reader_gone((Spool *)sink, NULL);
}

static void free_stream(Spool *spool) {
    g_autofree LiveStream *stream = (LiveStream *)spool;
    g_queue_remove(&closing_streams, stream);
    close_passed(stream->charge.uid, stream->fd);
    charge_refund(&stream->charge);
}

/* Tables cannot be dropped as chunks can, so a reader that falls far behind on them is cut off. */
static void add_tables(Sink *sink, GBytes *changes) {
    LiveStream *stream = (LiveStream *)sink;
    stream->largest_tables = MAX(stream->largest_tables, g_bytes_get_size(changes));
    if (stream->spool.n_queued_bytes > 2 * limits.queued_bytes + stream->largest_tables)
        interrupt_writer(worker_thread(stream->spool.worker), stream->fd);
    spool_add_tables(sink, changes);
}

/* An exact watermark is the time when its sync began, which can be before the last watermark. */
static void flush(Sink *sink, int64_t watermark_ns, bool is_exact, SinkCallback *done, void *context) {
    LiveStream *stream = (LiveStream *)sink;
    stream->watermark_ns = MAX(stream->watermark_ns, watermark_ns);
    spool_flush(sink, stream->watermark_ns, is_exact, done, context);
}

bool live_stream_open(Session *session, uid_t sender, int fd, GError **error) {
    static const SpoolOps spool_ops = { write_item, on_reader_gone, free_stream };
    static const SinkOps sink_ops = { .tables = add_tables,
                                      .chunk = spool_add_chunk,
                                      .cut_off = cut_off,
                                      .flush = flush,
                                      .is_congested = spool_is_congested,
                                      .close = close_stream };
    Channel *channel = session_channel(session);
    LiveStream *stream = g_new(LiveStream, 1);
    *stream = (LiveStream){ { { &sink_ops, .is_live = true } },
                            channel,
                            fd,
                            charge_open(channel->runtime->quotas, sender, RESOURCE_EXPORTS) };
    if (!charge_set(&stream->charge, 1, error) ||
        !spool_open(&stream->spool, &spool_ops, channel->runtime, error)) {
        free_stream(&stream->spool);
        return false;
    }

    /* The stream starts with all the tables, and with chunks that begin after now. */
    session_flush(session, NULL, NULL);
    g_autoptr(GBytes) tables = tables_pack(channel->tables);
    add_tables(&stream->spool.sink, tables);
    channel_add_sink(channel, &stream->spool.sink);
    return true;
}
