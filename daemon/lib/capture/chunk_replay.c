#include "daemon/lib/capture/chunk_replay.h"

static void discard_chunk(G_GNUC_UNUSED void *context, Chunk *chunk) {
    g_free(chunk);
}

Replay *replay_new(const Chunk *chunk) {
    Replay *replay = g_new(Replay, 1);
    chunk_writer_init(&replay->writer, chunk->info.thread, chunk->info.stream, discard_chunk, NULL);
    if (chunk_reader_init(&replay->reader, chunk, UINT32_MAX, replay->writer.open))
        replay->writer.depth = chunk->info.depth;
    replay->writer.cursor_ns = replay->reader.cursor_ns;
    return replay;
}

void replay_free(Replay *replay) {
    chunk_writer_clear(&replay->writer);
    g_free(replay);
}

Chunk *chunk_of_open_spans(const ChunkWriter *writer) {
    Chunk *result = NULL;
    g_autofree ChunkWriter *copy = g_new(ChunkWriter, 1);
    chunk_writer_init(copy, writer->info.thread, writer->info.stream, chunk_keep, &result);
    chunk_writer_restart(copy, writer->cursor_ns, writer->open, writer->depth);
    copy->info.sequence = writer->info.sequence - (writer->info.sequence > 0);
    chunk_writer_open(copy);
    chunk_writer_flush(copy);
    return result;
}

Chunk *chunk_after(const Chunk *chunk) {
    g_autoptr(Replay) replay = replay_new(chunk);
    for (Event event; chunk_reader_next(&replay->reader, &event);)
        chunk_writer_add(&replay->writer, &event);
    replay->writer.info.sequence = chunk->info.sequence + 1;
    return chunk_of_open_spans(&replay->writer);
}
