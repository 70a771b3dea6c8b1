/* The tests that keep a macro from evaluating its arguments while its site is off. */
#include "libclient/emit.h"

/* A question that cannot be answered gets a yes, so that the event which follows is counted as lost. */
int traced_enabled(void) {
    Refusal refusal = REFUSAL_OFF;
    Writer *writer = enter(&refusal);
    if (!writer)
        return refusal == REFUSAL_LOST;
    writer_release(writer);
    return !writer->muted;
}

__attribute__((noinline)) static int span_enabled_slowly(void) {
    Refusal refusal = REFUSAL_OFF;
    Writer *writer = enter(&refusal);
    if (!writer)
        return refusal == REFUSAL_LOST;
    bool recorded = span_is_recorded(writer);
    writer_release(writer);
    return recorded;
}

/* A plain yes needs no hold on the writer, since nothing is written. */
static inline bool is_recording_quickly(const Writer *writer) {
    return LIKELY(writer) && LIKELY(control_word() == writer->seen_fast);
}

int traced_span_enabled(void) {
    const Writer *writer = this_thread.writer;
    return LIKELY(is_recording_quickly(writer) && in_recorded_frame(writer)) ? true : span_enabled_slowly();
}

/* The daemon filters a site when it first meets it in a ring, and a category's site is in no event. */
static void ask_for_filter_result(Writer *writer, NameEntry *entry) {
    if ((LOAD(entry->filter_result) | 1) == writer->filtered_out || writer->in_gap)
        return;
    uint64_t *at = reserve_untimed(writer, 2);
    if (at) {
        *at++ = note_word(NOTE_ASK, 1);
        *at++ = entry->id;
        /* The site counts as on until the answer comes, so that the question is asked once. */
        STORE(entry->filter_result, writer->filtered_out - 1);
        writer_commit(writer, at);
    }
}

__attribute__((noinline)) static int site_enabled_slowly(struct traced_site *site) {
    Refusal refusal = REFUSAL_OFF;
    Writer *writer = enter(&refusal);
    if (!writer)
        return refusal == REFUSAL_LOST;

    /* Counters and async spans are written even in a pause; see points.c. */
    bool is_wanted = !writer->muted || site->kind == TRACED_SITE_COUNTER || site->kind == TRACED_SITE_ASYNC;
    NameEntry *entry = is_wanted ? entry_of(writer, site) : NULL;
    if (entry && site->kind == TRACED_SITE_CATEGORY)
        ask_for_filter_result(writer, entry);
    bool enabled = is_wanted && !is_off(writer, entry);
    writer_release(writer);
    return enabled;
}

int traced_site_enabled(struct traced_site *site) {
    const Writer *writer = this_thread.writer;
    const NameEntry *entry = site_entry(site);
    if (LIKELY(is_recording_quickly(writer) && entry && site->kind != TRACED_SITE_CATEGORY))
        return !is_off(writer, entry);
    return site_enabled_slowly(site);
}
