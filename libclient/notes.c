/* The notes that carry text from a binding to whoever reads the capture. They are not events. */
#include "libclient/bindings.h"
#include "libclient/emit.h"

static void write_text_note(Writer *writer, unsigned note, const char *text) {
    size_t size = strnlen(text, RING_MAX_VALUE_SIZE);
    uint64_t *at = reserve_untimed(writer, text_note_words(size));
    if (at)
        writer_commit(writer, put_text_note(at, note, text, size));
}

void traced_warn(const char *text) {
    Writer *writer = enter(&(Refusal){ REFUSAL_OFF });
    if (!writer)
        return;
    write_text_note(writer, NOTE_WARNING, text);
    writer_release(writer);
}

void traced_thread_set_name(const char *name) {
    Writer *writer = enter(&(Refusal){ REFUSAL_OFF });
    if (!writer)
        return;
    RingHeader *ring = writer->ring;
    *(char *)mempcpy(ring->given_name, name, strnlen(name, GIVEN_NAME_SIZE - 1)) = '\0';
    ring->given_name_serial = LOAD(ring->serial);
    /* Each SYNC is followed by the name, so a full ring only delays it. */
    writer_request_sync(writer);
    reserve_untimed(writer, 0);
    writer_release(writer);
}
