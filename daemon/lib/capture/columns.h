/*
 * A chunk's bytes sorted by what they mean. Tags repeat and times are noise, and mixed together each spoils
 * the other's compression; apart, they take little more than half the room. docs/formats.md gives the bytes.
 */
#pragma once

#include "daemon/lib/capture/chunk.h"

typedef enum Plane {
    PLANE_TAGS,
    PLANE_BEGINS,  /* the first byte of each begin's delta */
    PLANE_ENDS,    /* the first byte of each end */
    PLANE_CARRIES, /* the further bytes of both */
    PLANE_OTHERS,  /* all other events, as they were */
    N_PLANES,
} Plane;

/* This is followed by the planes. */
typedef struct PlaneSizes {
    uint32_t of[N_PLANES];
} PlaneSizes;

/* Works on any bytes. The caller frees the result. */
PlaneSizes *planes_split(const Chunk *chunk);
/* `to` needs room for `size` bytes. Returns the size of the chunk's data, or -1 if the input is malformed. */
ptrdiff_t planes_join(const uint8_t *planes, size_t size, uint8_t *to);
