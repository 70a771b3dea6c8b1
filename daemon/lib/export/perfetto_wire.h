/* The per-event packets of proto/perfetto.proto are encoded by hand, because protobuf-c is too slow. */
#pragma once

#include "daemon/lib/export/wire.h"

/* These are field numbers, grouped by the message that the comment names. */
enum {
    WIRE_PACKET = 1, /* Trace */

    WIRE_TIMESTAMP = 8, /* Packet */
    WIRE_SEQUENCE_ID = 10,
    WIRE_TRACK_EVENT = 11,
    WIRE_CLOCK_ID = 58,

    WIRE_CATEGORY_IID = 3, /* TrackEvent */
    WIRE_ANNOTATION = 4,
    WIRE_LEGACY_EVENT = 6,
    WIRE_TYPE = 9,
    WIRE_NAME_IID = 10,
    WIRE_TRACK_UUID = 11,
    WIRE_COUNTER = 30,
    WIRE_LOCATION_IID = 34,
    WIRE_DOUBLE_COUNTER = 44,

    WIRE_PHASE = 2, /* LegacyEvent */
    WIRE_FLOW_ID = 6,
    WIRE_BIND_TO_ENCLOSING = 12,

    WIRE_KEY_IID = 1, /* Annotation */
    WIRE_BOOL = 2,
    WIRE_UINT = 3,
    WIRE_INT = 4,
    WIRE_DOUBLE = 5,
    WIRE_STRING = 6,
    WIRE_POINTER = 7,
    WIRE_JSON = 9,
    WIRE_ELEMENT = 12,
};
