#include "daemon/client/ring_notes.h"

#include "daemon/client/ring_threads.h"

#define CUT_SHORT "a ring holds a record that is cut short"

static Fault read_text(Ring *ring, uint32_t note, const RingText *text, size_t size) {
    if (size < sizeof(*text) || text->size > MIN(size - sizeof(*text), RING_MAX_VALUE_SIZE))
        return CUT_SHORT;
    g_autofree char *valid = g_utf8_make_valid(text->text, (gssize)text->size);
    if (note == NOTE_WARNING)
        client_warn(ring->client, valid);
    else
        ring_set_given_name(ring, valid);
    return NULL;
}

Fault ring_read_note(Ring *ring, uint32_t note, const uint64_t *payload, size_t n_words) {
    size_t size = n_words * sizeof(*payload);
    switch (note) {
    case NOTE_WARNING:
    case NOTE_GIVEN_NAME:
        return read_text(ring, note, (const RingText *)payload, size);
    default:
        return NULL;
    }
}
