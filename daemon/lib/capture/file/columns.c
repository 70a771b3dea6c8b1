#include "daemon/lib/capture/file/columns.h"

#include "daemon/lib/capture/chunk_reader.h"

/* These stand in the column of tags. No begin has either tag. */
#define TAG_END 0
#define TAG_OTHER 3 /* its size follows */

static void put_other(uint8_t **to, const uint8_t *bytes, size_t size) {
    *to[COLUMN_TAGS]++ = TAG_OTHER;
    to[COLUMN_TAGS] = varint_put(to[COLUMN_TAGS], size);
    to[COLUMN_OTHERS] = mempcpy(to[COLUMN_OTHERS], bytes, size);
}

static void put_event(uint8_t **to, const uint8_t *at, const uint8_t *end) {
    if ((*at & 3) == 3)
        return put_other(to, at, end - at);

    bool begins = *at & 1;
    if (!begins)
        *to[COLUMN_TAGS]++ = TAG_END;
    else
        while ((*to[COLUMN_TAGS]++ = *at++) & 0x80)
            ;
    *to[begins ? COLUMN_BEGINS : COLUMN_ENDS]++ = *at++;
    while (at < end)
        *to[COLUMN_CARRIES]++ = *at++;
}

ColumnSizes *columns_split(const Chunk *chunk) {
    /* No event gives a column more than twice its own size. */
    size_t room = 2 * (chunk->size + 2 * VARINT_MAX_SIZE);
    ColumnSizes *sizes = g_malloc(sizeof(ColumnSizes) + N_COLUMNS * room);
    uint8_t *start = (uint8_t *)(sizes + 1), *to[N_COLUMNS];
    for (int column = 0; column < N_COLUMNS; column++)
        to[column] = start + column * room;

    ChunkReader reader;
    chunk_reader_init(&reader, chunk, 0, NULL);
    const uint8_t *at = reader.at;
    put_other(to, chunk->data, at - chunk->data);
    for (Event event; chunk_reader_next(&reader, &event); at = reader.at)
        put_event(to, at, reader.at);
    put_other(to, at, reader.end - at);

    uint8_t *packed = start;
    for (int column = 0; column < N_COLUMNS; column++) {
        sizes->of[column] = to[column] - (start + column * room);
        memmove(packed, start + column * room, sizes->of[column]);
        packed += sizes->of[column];
    }
    return sizes;
}

typedef struct ColumnCursor {
    const uint8_t *at, *end;
} ColumnCursor;

/* Moves a varint whose first byte is in one column and whose others are in another.
 * Returns NULL at a fault. */
static inline uint8_t *move_varint(uint8_t *to, ColumnCursor *first, ColumnCursor *rest) {
    if (first->at == first->end)
        return NULL;
    for (uint8_t byte = *to++ = *first->at++; byte & 0x80; byte = *to++ = *rest->at++)
        if (rest->at == rest->end)
            return NULL;
    return to;
}

static inline uint8_t *move_event(uint8_t *to, ColumnCursor *from) {
    ColumnCursor *tags = &from[COLUMN_TAGS], *others = &from[COLUMN_OTHERS];
    if (*tags->at == TAG_END) {
        tags->at++;
        return move_varint(to, &from[COLUMN_ENDS], &from[COLUMN_CARRIES]);
    }
    if (*tags->at != TAG_OTHER) {
        to = move_varint(to, tags, tags);
        return to ? move_varint(to, &from[COLUMN_BEGINS], &from[COLUMN_CARRIES]) : NULL;
    }

    uint64_t size;
    tags->at++;
    if (!varint_get(&tags->at, tags->end, &size) || size > (size_t)(others->end - others->at))
        return NULL;
    others->at += size;
    return mempcpy(to, others->at - size, size);
}

ptrdiff_t columns_join(const uint8_t *columns, size_t size, uint8_t *to) {
    ColumnSizes sizes;
    if (size < sizeof(sizes))
        return -1;
    memcpy(&sizes, columns, sizeof(sizes));

    ColumnCursor from[N_COLUMNS];
    size_t offset = sizeof(sizes);
    for (int column = 0; column < N_COLUMNS; offset += sizes.of[column++]) {
        if (sizes.of[column] > size - offset)
            return -1;
        from[column] = (ColumnCursor){ columns + offset, columns + offset + sizes.of[column] };
    }

    uint8_t *at = to;
    while (at && from[COLUMN_TAGS].at < from[COLUMN_TAGS].end)
        at = move_event(at, from);
    return at ? at - to : -1;
}
