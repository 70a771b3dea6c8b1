/* Failures of spans, spans on named tracks,
 * and the texts that a binding sends to whoever reads the capture. */
#include "libclient/bindings.h"
#include "libclient/emit.h"

static bool write_text_note(Writer *writer, unsigned note, const char *text) {
    size_t size = strnlen(text, RING_MAX_VALUE_SIZE + 1), kept = size - (size > RING_MAX_VALUE_SIZE);
    uint64_t *at = reserve_untimed(writer, text_note_words(kept));
    if (!at)
        return false;
    uint64_t *end = put_text_note(at, note, text, kept);
    if (kept < size)
        memcpy((char *)end - (sizeof(CUT_MARK) - 1), CUT_MARK, sizeof(CUT_MARK) - 1);
    writer_commit(writer, end);
    return true;
}

void traced_error(const char *text) {
    Writer *writer = enter_event(&(Refusal){ REFUSAL_OFF });
    if (!writer)
        return;
    if (span_is_recorded(writer) && !write_text_note(writer, NOTE_ERROR, text ?: ""))
        ring_note_loss(writer, writer_now(writer));
    writer_release(writer);
}

static uint32_t id_of_name(const Writer *writer, uint32_t kind, const char *category, const char *name) {
    return id_of(entry_of(writer, &(struct traced_site){ .category = category, .name = name, .kind = kind }));
}

/* The client keeps no stack for a track, so it leaves all filtering of tracks to the daemon. */
static void emit_on_track(unsigned note, const char *track, const char *category, const char *name,
                          uint64_t ns) {
    Writer *writer = enter_event(&(Refusal){ REFUSAL_OFF });
    if (!writer)
        return;
    if (!writer->muted) {
        RingTrack payload = { ns, id_of_name(writer, TRACED_SITE_TRACK, "", track) };
        if (note == NOTE_TRACK_BEGIN)
            payload.site = id_of_name(writer, TRACED_SITE_SPAN, category, name);
        write_untimed_event(writer, note, &payload, sizeof(payload));
    }
    writer_release(writer);
}

void traced_track_begin(const char *track, const char *category, const char *name, uint64_t ns) {
    emit_on_track(NOTE_TRACK_BEGIN, track, category, name, ns);
}

void traced_track_end(const char *track, uint64_t ns) {
    emit_on_track(NOTE_TRACK_END, track, NULL, NULL, ns);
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
