#include "daemon/lib/capture/columns.h"

#include "daemon/lib/capture/chunk_reader.h"

/* In the plane of tags, beside the tags of begins. */
#define TAG_END 0
#define TAG_OTHER 3 /* its size follows */

static void put_other(uint8_t **to, const uint8_t *bytes, size_t size) {
    *to[PLANE_TAGS]++ = TAG_OTHER;
    to[PLANE_TAGS] = varint_put(to[PLANE_TAGS], size);
    to[PLANE_OTHERS] = mempcpy(to[PLANE_OTHERS], bytes, size);
}

static void put_event(uint8_t **to, const uint8_t *at, const uint8_t *end) {
    if ((*at & 3) == 3)
        return put_other(to, at, end - at);

    bool begins = *at & 1;
    if (!begins)
        *to[PLANE_TAGS]++ = TAG_END;
    else
        while ((*to[PLANE_TAGS]++ = *at++) & 0x80)
            ;
    *to[begins ? PLANE_BEGINS : PLANE_ENDS]++ = *at++;
    while (at < end)
        *to[PLANE_CARRIES]++ = *at++;
}

PlaneSizes *planes_split(const Chunk *chunk) {
    /* No event gives a plane more than twice its own size. */
    size_t room = 2 * (chunk->size + 2 * VARINT_MAX_SIZE);
    PlaneSizes *sizes = g_malloc(sizeof(PlaneSizes) + N_PLANES * room);
    uint8_t *start = (uint8_t *)(sizes + 1), *to[N_PLANES];
    for (int plane = 0; plane < N_PLANES; plane++)
        to[plane] = start + plane * room;

    ChunkReader reader;
    chunk_reader_init(&reader, chunk, 0, NULL);
    const uint8_t *at = reader.at;
    put_other(to, chunk->data, at - chunk->data);
    for (Event event; chunk_reader_next(&reader, &event); at = reader.at)
        put_event(to, at, reader.at);
    put_other(to, at, reader.end - at);

    uint8_t *packed = start;
    for (int plane = 0; plane < N_PLANES; plane++) {
        sizes->of[plane] = to[plane] - (start + plane * room);
        memmove(packed, start + plane * room, sizes->of[plane]);
        packed += sizes->of[plane];
    }
    return sizes;
}

typedef struct Cursor {
    const uint8_t *at, *end;
} Cursor;

/* Moves a varint whose first byte is in one plane and whose others are in another. Returns NULL at a fault.
 */
static inline uint8_t *move_varint(uint8_t *to, Cursor *first, Cursor *rest) {
    if (first->at == first->end)
        return NULL;
    for (uint8_t byte = *to++ = *first->at++; byte & 0x80; byte = *to++ = *rest->at++)
        if (rest->at == rest->end)
            return NULL;
    return to;
}

static inline uint8_t *move_event(uint8_t *to, Cursor *from) {
    Cursor *tags = &from[PLANE_TAGS], *others = &from[PLANE_OTHERS];
    if (*tags->at == TAG_END) {
        tags->at++;
        return move_varint(to, &from[PLANE_ENDS], &from[PLANE_CARRIES]);
    }
    if (*tags->at != TAG_OTHER) {
        to = move_varint(to, tags, tags);
        return to ? move_varint(to, &from[PLANE_BEGINS], &from[PLANE_CARRIES]) : NULL;
    }

    uint64_t size;
    tags->at++;
    if (!varint_get(&tags->at, tags->end, &size) || size > (size_t)(others->end - others->at))
        return NULL;
    others->at += size;
    return mempcpy(to, others->at - size, size);
}

ptrdiff_t planes_join(const uint8_t *planes, size_t size, uint8_t *to) {
    PlaneSizes sizes;
    if (size < sizeof(sizes))
        return -1;
    memcpy(&sizes, planes, sizeof(sizes));

    Cursor from[N_PLANES];
    size_t offset = sizeof(sizes);
    for (int plane = 0; plane < N_PLANES; offset += sizes.of[plane++]) {
        if (sizes.of[plane] > size - offset)
            return -1;
        from[plane] = (Cursor){ planes + offset, planes + offset + sizes.of[plane] };
    }

    uint8_t *at = to;
    while (at && from[PLANE_TAGS].at < from[PLANE_TAGS].end)
        at = move_event(at, from);
    return at ? at - to : -1;
}
