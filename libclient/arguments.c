/* Arguments of the innermost span. */
#include <string.h>

#include "libclient/emit.h"
#include "libclient/prune.h"

#define SHORT_TEXT 32

__attribute__((noinline)) static void emit_arg_slowly(struct traced_site *key, enum ring_value_type type,
                                                      const void *data, size_t size) {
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

/* Writes an argument's first word in the plain case, and returns the writer, held, with its cursor there. */
static inline Writer *start_arg(struct traced_site *key, enum ring_value_type type, size_t size) {
    Writer *writer = WRITER_IF_CURRENT(seen_fast);
    if (UNLIKELY(!writer))
        return NULL;
    const NameEntry *entry = site_entry(key);
    if (LIKELY(entry && in_recorded_frame(writer) && writer->cursor + words_for(size) < writer->limit)) {
        *writer->cursor = record_word(RECORD_ARG, entry->id, size << 3 | type);
        return writer;
    }
    writer_release(writer);
    return NULL;
}

__attribute__((noinline)) static void emit_word_slowly(struct traced_site *key, enum ring_value_type type,
                                                       uint64_t word) {
    emit_arg_slowly(key, type, &word, sizeof(word));
}

static inline void emit_word(struct traced_site *key, enum ring_value_type type, uint64_t word) {
    Writer *writer = start_arg(key, type, sizeof(word));
    if (UNLIKELY(!writer)) {
        emit_word_slowly(key, type, word);
        return;
    }
    writer->cursor[1] = word;
    writer_commit(writer, writer->cursor + 2);
    writer_release(writer);
}

/* Two copies of a fixed size, which may overlap, are quicker than a call. */
static inline void copy_short(char *to, const char *from, size_t size) {
    if (size > 16) {
        memcpy(to, from, 16);
        memcpy(to + size - 16, from + size - 16, 16);
    } else if (LIKELY(size >= 8)) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

static inline void emit_bytes(struct traced_site *key, enum ring_value_type type, const void *data,
                              size_t size) {
    Writer *writer = LIKELY(size <= SHORT_TEXT) ? start_arg(key, type, size) : NULL;
    if (UNLIKELY(!writer)) {
        emit_arg_slowly(key, type, data, size);
        return;
    }
    uint64_t *at = writer->cursor + 1;
    copy_short((char *)at, data, size);
    writer_commit(writer, at + words_for(size));
    writer_release(writer);
}

void traced_site_arg_bool(struct traced_site *key, int value) {
    emit_word(key, RING_BOOL, value != 0);
}

void traced_site_arg_int(struct traced_site *key, int64_t value) {
    emit_word(key, RING_INT, value);
}

void traced_site_arg_uint(struct traced_site *key, uint64_t value) {
    emit_word(key, RING_UINT, value);
}

void traced_site_arg_double(struct traced_site *key, double value) {
    emit_word(key, RING_DOUBLE, bits_of(value));
}

void traced_site_arg_pointer(struct traced_site *key, const void *value) {
    emit_word(key, RING_POINTER, (uintptr_t)value);
}

void traced_site_arg_text(struct traced_site *key, const char *text, size_t size) {
    emit_bytes(key, RING_STRING, text ?: "", text ? size : 0);
}

void traced_site_arg_string(struct traced_site *key, const char *value) {
    value = value ?: "(null)";
    emit_bytes(key, RING_STRING, value, strnlen(value, RING_MAX_VALUE_SIZE + 1));
}

void traced_site_arg_bytes(struct traced_site *key, const void *data, size_t size) {
    emit_bytes(key, RING_BYTES, data ?: "", data ? size : 0);
}
