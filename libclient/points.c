/* Events without length (marks, counters, async ends, flows, arguments), and the questions that guard them.
 */
#include <string.h>

#include "libclient/emit.h"
#include "libclient/prune.h"

#define CUT_MARK "…"

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

/* A flow has no site: it belongs to the innermost span. */
static inline void emit_point(struct traced_site *site, unsigned kind, uint64_t payload, uint64_t ns) {
    Writer *writer = enter_event(&(Refusal){ REFUSAL_OFF });
    if (!writer)
        return;

    NameEntry *entry = site && !writer->muted ? entry_of(writer, site) : NULL;
    if (site ? !writer->muted && !is_off(writer, entry) : span_is_recorded(writer)) {
        uint64_t now = writer_now(writer);
        uint64_t *at = reserve(writer, 4, now);
        if (LIKELY(at)) {
            at = put_time_note(at, ns);
            *at++ = record_word(kind, id_of(entry), now);
            if (kind != RECORD_MARK)
                *at++ = payload;
            writer_commit(writer, at);
        } else {
            ring_note_loss(writer, now);
        }
    }
    writer_release(writer);
}

__attribute__((noinline)) static void emit_number(struct traced_site *site, unsigned kind, uint64_t payload) {
    emit_point(site, kind, payload, NOW);
}

void emit_mark_at(struct traced_site *site, uint64_t ns) {
    emit_point(site, RECORD_MARK, 0, ns);
}

void traced_site_mark(struct traced_site *site) {
    emit_mark_at(site, NOW);
}

void traced_site_async_begin(struct traced_site *site, uint64_t id) {
    emit_number(site, RECORD_ASYNC_BEGIN, id);
}

void traced_site_async_end(struct traced_site *site, uint64_t id) {
    emit_number(site, RECORD_ASYNC_END, id);
}

void traced_site_set_int(struct traced_site *site, int64_t value) {
    emit_number(site, RECORD_SET_INT, value);
}

void traced_site_set_double(struct traced_site *site, double value) {
    emit_number(site, RECORD_SET_DOUBLE, bits_of(value));
}

void traced_site_add_int(struct traced_site *site, int64_t amount) {
    emit_number(site, RECORD_ADD_INT, amount);
}

void traced_site_add_double(struct traced_site *site, double amount) {
    emit_number(site, RECORD_ADD_DOUBLE, bits_of(amount));
}

void traced_flow_out(uint64_t id) {
    emit_number(NULL, RECORD_FLOW_OUT, id);
}

void traced_flow_in(uint64_t id) {
    emit_number(NULL, RECORD_FLOW_IN, id);
}

/* An argument has no time, so it reads the clock only to say when a gap began or ended. */
static inline uint64_t *reserve_untimed(Writer *writer, size_t n_words) {
    if (LIKELY(writer->cursor + n_words <= writer->limit))
        return writer->cursor;
    return ring_reserve(writer, n_words, writer_now(writer));
}

static inline void emit_arg(struct traced_site *key, enum ring_value_type type, const void *data,
                            size_t size) {
    Writer *writer = enter_event(&(Refusal){ REFUSAL_OFF });
    if (!writer)
        return;

    if (LIKELY(span_is_recorded(writer))) {
        uint32_t id = id_of(entry_of(writer, key));
        size_t kept = size < RING_MAX_VALUE_SIZE ? size : RING_MAX_VALUE_SIZE;
        uint64_t *held = UNLIKELY(writer->first_deferred) ? prune_hold(writer, 1 + words_for(kept)) : NULL;
        uint64_t *at = held ?: reserve_untimed(writer, 1 + words_for(kept));
        if (LIKELY(at)) {
            *at++ = record_word(RECORD_ARG, id, kept << 3 | type);
            /* Keeps the compiler from choosing `rep movs` for a bounded size, which is slow to start. */
            if (type >= RING_STRING)
                __asm__("" : "+r"(kept));
            memcpy(at, data, kept);
            if (UNLIKELY(kept < size))
                memcpy((char *)at + kept - (sizeof(CUT_MARK) - 1), CUT_MARK, sizeof(CUT_MARK) - 1);
            if (LIKELY(!held))
                writer_commit(writer, at + words_for(kept));
        } else {
            ring_note_loss(writer, writer_now(writer));
        }
    }
    writer_release(writer);
}

void traced_site_arg_bool(struct traced_site *key, int value) {
    emit_arg(key, RING_BOOL, &(uint64_t){ value != 0 }, sizeof(uint64_t));
}

void traced_site_arg_int(struct traced_site *key, int64_t value) {
    emit_arg(key, RING_INT, &value, sizeof(value));
}

void traced_site_arg_uint(struct traced_site *key, uint64_t value) {
    emit_arg(key, RING_UINT, &value, sizeof(value));
}

void traced_site_arg_double(struct traced_site *key, double value) {
    emit_arg(key, RING_DOUBLE, &value, sizeof(value));
}

void traced_site_arg_pointer(struct traced_site *key, const void *value) {
    emit_arg(key, RING_POINTER, &value, sizeof(value));
}

void traced_site_arg_text(struct traced_site *key, const char *text, size_t size) {
    emit_arg(key, RING_STRING, text ?: "", text ? size : 0);
}

void traced_site_arg_string(struct traced_site *key, const char *value) {
    value = value ?: "(null)";
    emit_arg(key, RING_STRING, value, strnlen(value, RING_MAX_VALUE_SIZE + 1));
}

void traced_site_arg_bytes(struct traced_site *key, const void *data, size_t size) {
    emit_arg(key, RING_BYTES, data ?: "", data ? size : 0);
}

/* A question that cannot be answered gets a yes, so that the event which follows is counted as lost. */
int traced_enabled(void) {
    Refusal refusal = REFUSAL_OFF;
    Writer *writer = enter(&refusal);
    if (!writer)
        return refusal == REFUSAL_LOST;
    writer_release(writer);
    return !writer->muted;
}

int traced_span_enabled(void) {
    Refusal refusal = REFUSAL_OFF;
    Writer *writer = enter(&refusal);
    if (!writer)
        return refusal == REFUSAL_LOST;
    bool recorded = span_is_recorded(writer);
    writer_release(writer);
    return recorded;
}

/* The daemon judges a site when it meets it in a ring, and a category's site is in no event. */
static void ask_for_verdict(Writer *writer, NameEntry *entry) {
    if ((LOAD(entry->verdict) | 1) == writer->off_verdict || writer->in_gap)
        return;
    uint64_t *at = reserve_untimed(writer, 2);
    if (at) {
        *at++ = note_word(NOTE_ASK, 1);
        *at++ = entry->id;
        /* On until the answer comes, so that the question is asked once. */
        STORE(entry->verdict, writer->off_verdict - 1);
        writer_commit(writer, at);
    }
}

int traced_site_enabled(struct traced_site *site) {
    Refusal refusal = REFUSAL_OFF;
    Writer *writer = enter(&refusal);
    if (!writer)
        return refusal == REFUSAL_LOST;

    NameEntry *entry = writer->muted ? NULL : entry_of(writer, site);
    if (entry && site->kind == TRACED_SITE_CATEGORY)
        ask_for_verdict(writer, entry);
    bool enabled = !writer->muted && !is_off(writer, entry);
    writer_release(writer);
    return enabled;
}
