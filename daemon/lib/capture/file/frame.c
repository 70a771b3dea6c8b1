#include "daemon/lib/capture/file/frame.h"

#include <zlib.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/file/columns.h"

#define FRAME_MARKER "\xf7\xc4\xa9\xdb"
#define COMPRESSED 0x80
#define TYPE_MASK 0x7f
#define COMPRESSION_LEVEL 1
#define MAX_CHUNK_BODY MIB
#define MAX_BODY GIB
#define MAX_EXPANDED_BODY                                                                                    \
    (64 * MIB) /* so that a small file cannot ask for much; larger bodies stay plain                         \
                */
#define SEARCH_WINDOW (16 * KIB)

typedef struct __attribute__((packed)) FrameHeader {
    char marker[4];
    uint8_t type, head_size;
    uint32_t body_size;
    uint16_t header_check;
    uint32_t contents_check;
} FrameHeader;

G_STATIC_ASSERT(sizeof(FrameHeader) == FRAME_HEADER_SIZE && G_BYTE_ORDER == G_LITTLE_ENDIAN);

static uint32_t checksum(uint64_t offset, const void *data, size_t size) {
    return crc32_z((uint32_t)offset, data, size);
}

static uint16_t header_checksum(const FrameHeader *header, uint64_t offset) {
    return checksum(offset, header, offsetof(FrameHeader, header_check));
}

/* Returns 0 if the result would be no smaller. */
static size_t compress_body(ZSTD_CCtx *compressor, void *to, const void *body, size_t size) {
    if (!compressor || size == 0 || size > MAX_EXPANDED_BODY)
        return 0;
    size_t result = ZSTD_compressCCtx(compressor, to, size - 1, body, size, COMPRESSION_LEVEL);
    return ZSTD_isError(result) ? 0 : result;
}

/* Each column gets a zstd block of its own, and so its own entropy code. */
static size_t compress_columns(ZSTD_CCtx *compressor, void *to, const Chunk *chunk) {
    if (!compressor || chunk->size == 0)
        return 0;
    g_autofree ColumnSizes *sizes = columns_split(chunk);
    size_t total = sizeof(*sizes);
    for (int column = 0; column < N_COLUMNS; column++)
        total += sizes->of[column];

    ZSTD_CCtx_reset(compressor, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setPledgedSrcSize(compressor, total);
    ZSTD_inBuffer input = { sizes, sizeof(*sizes) };
    ZSTD_outBuffer output = { to, chunk->size - 1 };
    for (int column = 0; column < N_COLUMNS; column++) {
        input.size += sizes->of[column];
        if (ZSTD_compressStream2(compressor, &output, &input,
                                 column + 1 < N_COLUMNS ? ZSTD_e_flush : ZSTD_e_end) != 0)
            return 0;
    }
    return output.pos;
}

/* Adds room for a frame, which end_frame() trims. */
static FrameHeader *begin_frame(GByteArray *to, FrameType type, const ProtobufCMessage *head,
                                size_t body_size) {
    size_t start = to->len;
    g_byte_array_set_size(to, start + sizeof(FrameHeader) + UINT8_MAX + body_size);
    FrameHeader *header = (FrameHeader *)(to->data + start);
    *header = (FrameHeader){ .marker = FRAME_MARKER, .type = type };
    header->head_size = head ? protobuf_c_message_pack(head, (uint8_t *)(header + 1)) : 0;
    return header;
}

static uint8_t *body_of(FrameHeader *header) {
    return (uint8_t *)(header + 1) + header->head_size;
}

/* Stores the body as it is, unless the header already has the size of a compressed one. */
static void end_frame(GByteArray *to, FrameHeader *header, uint64_t offset, const void *body,
                      size_t body_size) {
    if (header->body_size > 0)
        header->type |= COMPRESSED;
    else if (body_size > 0)
        memcpy(body_of(header), body, body_size);

    header->body_size = header->body_size ?: body_size;
    header->header_check = header_checksum(header, offset);
    header->contents_check = checksum(offset, header + 1, header->head_size + header->body_size);
    g_byte_array_set_size(to, body_of(header) + header->body_size - to->data);
}

void frame_append(GByteArray *to, uint64_t offset, FrameType type, const void *body, size_t body_size,
                  ZSTD_CCtx *compressor) {
    FrameHeader *header = begin_frame(to, type, NULL, body_size);
    header->body_size = compress_body(compressor, body_of(header), body, body_size);
    end_frame(to, header, offset, body, body_size);
}

void frame_append_chunk(GByteArray *to, uint64_t offset, const Chunk *chunk, ZSTD_CCtx *compressor) {
    Pb__ChunkHead head = chunk_info_to_head(&chunk->info);
    FrameHeader *header = begin_frame(to, FRAME_CHUNK, &head.base, chunk->size);
    header->body_size = compress_columns(compressor, body_of(header), chunk);
    end_frame(to, header, offset, chunk->data, chunk->size);
}

void frame_reader_init(FrameReader *reader, int fd, uint64_t size) {
    *reader = (FrameReader){ fd, size, g_byte_array_sized_new(KIB), g_byte_array_sized_new(KIB) };
}

void frame_reader_clear(FrameReader *reader) {
    g_clear_pointer(&reader->stored, g_byte_array_unref);
    g_clear_pointer(&reader->expanded, g_byte_array_unref);
    g_clear_pointer(&reader->decompressor, ZSTD_freeDCtx);
}

static bool header_is_sound(const FrameHeader *header, uint64_t offset) {
    return memcmp(header->marker, FRAME_MARKER, sizeof(header->marker)) == 0 &&
           header->header_check == header_checksum(header, offset) &&
           header->body_size <= ((header->type & TYPE_MASK) == FRAME_CHUNK ? MAX_CHUNK_BODY : MAX_BODY);
}

static bool expand_body(FrameReader *reader, Frame *frame) {
    unsigned long long size = ZSTD_getFrameContentSize(frame->body, frame->body_size);
    if (size > (frame->type == FRAME_CHUNK ? MAX_CHUNK_BODY : MAX_EXPANDED_BODY))
        return false;

    reader->decompressor = reader->decompressor ?: ZSTD_createDCtx();
    uint8_t *expanded =
        g_byte_array_set_size(reader->expanded, frame->type == FRAME_CHUNK ? 2 * size : size)->data;
    if (ZSTD_decompressDCtx(reader->decompressor, expanded, size, frame->body, frame->body_size) != size)
        return false;

    frame->body = expanded;
    frame->body_size = size;
    if (frame->type != FRAME_CHUNK)
        return true;

    ptrdiff_t joined_size = columns_join(expanded, size, expanded + size);
    frame->body = expanded + size;
    frame->body_size = joined_size;
    return joined_size >= 0;
}

FrameStatus frame_read(FrameReader *reader, uint64_t offset, Frame *ret) {
    FrameHeader header;
    if (offset > reader->size || reader->size - offset < sizeof(header))
        return FRAME_CUT_OFF;
    if (!read_fully_at(reader->fd, &header, sizeof(header), offset) || !header_is_sound(&header, offset))
        return FRAME_ABSENT;

    size_t size = header.head_size + header.body_size;
    *ret = (Frame){ .type = header.type & TYPE_MASK, .end = offset + sizeof(header) + size };
    if (ret->end > reader->size)
        return FRAME_CUT_OFF;

    g_byte_array_set_size(reader->stored, size);
    if (!read_fully_at(reader->fd, reader->stored->data, size, offset + sizeof(header)) ||
        header.contents_check != checksum(offset, reader->stored->data, size))
        return FRAME_DAMAGED;

    ret->head = reader->stored->data;
    ret->head_size = header.head_size;
    ret->body = ret->head + header.head_size;
    ret->body_size = header.body_size;
    return header.type & COMPRESSED && !expand_body(reader, ret) ? FRAME_DAMAGED : FRAME_WHOLE;
}

/* Reads the bytes at which headers may start from `offset` on, and returns how many such places there are. */
static size_t read_window(const FrameReader *reader, uint64_t offset, uint8_t *window) {
    size_t size = MIN(SEARCH_WINDOW + sizeof(FrameHeader) - 1, reader->size - offset);
    if (size < sizeof(FrameHeader) || !read_fully_at(reader->fd, window, size, offset))
        return 0;
    return size - sizeof(FrameHeader) + 1;
}

uint64_t frame_find_next(const FrameReader *reader, uint64_t offset) {
    uint8_t window[SEARCH_WINDOW + sizeof(FrameHeader)];
    for (; offset < reader->size; offset += SEARCH_WINDOW) {
        size_t n_places = read_window(reader, offset, window);
        for (size_t i = 0; i < n_places; i++)
            if (header_is_sound((const FrameHeader *)(window + i), offset + i))
                return offset + i;
    }
    return reader->size;
}

uint64_t frame_find_previous(const FrameReader *reader, uint64_t offset, FrameType type) {
    uint8_t window[SEARCH_WINDOW + sizeof(FrameHeader)];
    while (offset > 0) {
        uint64_t start = offset - MIN(offset, SEARCH_WINDOW);
        size_t n_places = read_window(reader, start, window);
        for (size_t i = MIN(n_places, offset - start); i-- > 0;) {
            const FrameHeader *header = (const FrameHeader *)(window + i);
            if (header_is_sound(header, start + i) && (header->type & TYPE_MASK) == type)
                return start + i;
        }
        offset = start;
    }
    return 0;
}

#define SET_UNLESS_ZERO(message, field, value)                                                               \
    ((message).field = (value), (message).has_##field = (message).field != 0)

Pb__ChunkHead chunk_info_to_head(const ChunkInfo *info) {
    Pb__ChunkHead head = PB__CHUNK_HEAD__INIT;
    head.thread = info->thread;
    head.base_ns = info->base_ns;
    SET_UNLESS_ZERO(head, stream, info->stream);
    SET_UNLESS_ZERO(head, sequence, info->sequence);
    SET_UNLESS_ZERO(head, depth, info->depth);
    SET_UNLESS_ZERO(head, kinds, info->kinds);
    SET_UNLESS_ZERO(head, before_ns, (uint64_t)info->base_ns - info->min_ns);
    SET_UNLESS_ZERO(head, after_ns, (uint64_t)info->max_ns - info->base_ns);
    SET_UNLESS_ZERO(head, n_events, info->n_events);
    SET_UNLESS_ZERO(head, n_lost, info->n_lost);
    return head;
}

ChunkInfo chunk_info_from_head(const Pb__ChunkHead *head) {
    int64_t base_ns = time_clamp(head->base_ns);
    return (ChunkInfo){
        .thread = head->thread,
        .stream = head->stream,
        .sequence = head->sequence,
        .depth = head->depth,
        .kinds = head->kinds,
        .base_ns = base_ns,
        .min_ns = base_ns - (int64_t)MIN(head->before_ns, (uint64_t)(base_ns + TIME_LIMIT_NS)),
        .max_ns = time_after(base_ns, head->after_ns),
        .n_events = head->n_events,
        .n_lost = head->n_lost,
    };
}
