#include "daemon/sink/flight/event_list.h"

/* The bytes of a text follow this, and take the place of `bits`. */
typedef struct ListedEvent {
    uint32_t kind, site, value_type, value_size;
    int64_t ns;
    uint64_t id, count, bits;
} ListedEvent;

void event_list_add(GByteArray *list, const Event *event) {
    const Value *value = &event->value;
    bool has_bytes = value->type >= VALUE_STRING;
    ListedEvent listed = { event->kind, event->site, value->type,  has_bytes ? value->size : 0,
                           event->ns,   event->id,   event->count, has_bytes ? 0 : value->natural };
    g_byte_array_append(list, (const uint8_t *)&listed, sizeof(listed));
    if (listed.value_size > 0)
        g_byte_array_append(list, (const uint8_t *)value->bytes, value->size);
}

EventListReader event_list_read(GBytes *list) {
    size_t size = 0;
    const uint8_t *data = list ? g_bytes_get_data(list, &size) : NULL;
    return (EventListReader){ data, data ? data + size : NULL };
}

bool event_list_next(EventListReader *reader, Event *ret) {
    ListedEvent listed;
    if ((size_t)(reader->end - reader->at) < sizeof(listed))
        return false;
    memcpy(&listed, reader->at, sizeof(listed));
    const uint8_t *bytes = reader->at + sizeof(listed);
    if (listed.value_size > (size_t)(reader->end - bytes) || listed.kind >= N_STORED_EVENT_KINDS)
        return false;

    *ret = (Event){
        listed.kind,           .site = listed.site,
        .ns = listed.ns,       .id = listed.id,
        .count = listed.count, .value = { listed.value_type, listed.value_size, .natural = listed.bits }
    };
    if (listed.value_type >= VALUE_STRING)
        ret->value.bytes = (const char *)bytes;
    reader->at = bytes + listed.value_size;
    return true;
}
