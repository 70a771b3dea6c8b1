/* Building a KernelPlan. All its parts are on the heap, so that protobuf-c can free it. */
#pragma once

#include <glib.h>

#include "proto/kernel.pb-c.h"

typedef Pb__KernelPlan Plan;

/* Adds a value to a repeated field. */
#define PB_APPEND(message, field, value)                                                                     \
    ((message)->field = g_realloc_n((message)->field, (message)->n_##field + 1, sizeof(*(message)->field)),  \
     (message)->field[(message)->n_##field++] = (value))

static inline void *message_new(const ProtobufCMessageDescriptor *descriptor) {
    void *message = g_malloc(descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

static inline void message_free(void *message) {
    protobuf_c_message_free_unpacked(message, NULL);
}
