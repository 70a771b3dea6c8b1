/*
 * The daemon's hot loop: records to chunk bytes. It does what tap_take_event() would, in registers, for the
 * plain case: a site that has been met, a time in the window, a depth within the frames and room in the
 * chunk.
 */
#include "daemon/session.h"
#include "daemon/tap.h"

/* No record grows to more than this in a chunk. */
#define MAX_BYTES_PER_WORD 16

typedef struct Encoder {
    const uint64_t *at;
    uint8_t *out;
    int64_t ns;
} Encoder;

static inline uint32_t site_of(const GArray *sites, uint64_t word) {
    return G_LIKELY(record_site(word) < sites->len) ? g_array_index(sites, uint32_t, record_site(word))
                                                    : SITE_UNSEEN;
}

static inline bool is_begin_or_end(uint64_t word) {
    return record_kind(word) - RECORD_BEGIN <= RECORD_END - RECORD_BEGIN;
}

static inline bool is_wanted(uint32_t site) {
    return site - 1 < SITE_FILTERED - 1;
}

static inline bool put_other(Tap *tap, Encoder *encoder, const Window *window, bool in_kept_span) {
    const uint64_t *record = encoder->at;
    uint32_t site = site_of(tap->member->sites, *record);
    size_t n_words = record_words(*record);
    if (n_words == 0 || n_words > (size_t)(tap->ring->cursor.end - record) || !is_wanted(site))
        return false;

    ChunkInfo *info = &tap->writer.info;
    if (record_kind(*record) == RECORD_ARG) {
        if (!in_kept_span)
            return false;
        Value value = record_value(record);
        encoder->out = chunk_put_arg(encoder->out, site, &value);
        info->kinds |= 1U << EVENT_ARG;
    } else {
        int64_t ns = window_ns(window, *record);
        if (record_kind(*record) >= RECORD_FLOW_OUT || *record - window->start >= window->length ||
            ns < encoder->ns)
            return false;
        Event event;
        record_event(record, &event);
        event.site = site;
        encoder->out = chunk_put_stored(encoder->out, &event, ns - encoder->ns);
        encoder->ns = ns;
        info->kinds |= 1U << event.kind;
    }
    encoder->at += n_words;
    info->n_events -= n_words - 1; /* the caller counts words */
    return true;
}

/*
 * Takes a whole run of records that are neither begins nor ends, and returns false if it stopped short. Out
 * of line, so that the loop below keeps its registers.
 */
__attribute__((noinline, flatten)) static bool put_others(Tap *tap, Encoder *shared, const uint64_t *end,
                                                          const Window *window, bool in_kept_span) {
    Encoder encoder = { shared->at, shared->out, shared->ns };
    bool took;
    do
        took = put_other(tap, &encoder, window, in_kept_span);
    while (took && encoder.at < end && !is_begin_or_end(*encoder.at));
    shared->at = encoder.at;
    shared->out = encoder.out;
    shared->ns = encoder.ns;
    return took;
}

/* Without `filters`, every open span is a kept one, and the loop ends at a site that is not. */
__attribute__((always_inline)) static inline void encode(Tap *tap, RecordCursor *cursor, const uint64_t *end,
                                                         const bool filters) {
    ChunkWriter *writer = &tap->writer;
    /* Only one of these has its address taken, so the other stays in registers. */
    const Window stored_window = cursor_window(cursor), window = stored_window;
    const GArray sites = *tap->member->sites;
    const uint64_t *at = cursor->at;
    uint8_t *out = writer->at, *kept = tap->kept->data;
    size_t depth = writer->depth, ring_depth = tap->depth;
    int64_t cursor_ns = writer->cursor_ns;

    while (at < end) {
        uint64_t word = *at;
        if (G_UNLIKELY(!is_begin_or_end(word))) {
            Encoder encoder = { at, out, cursor_ns };
            bool took_all = put_others(tap, &encoder, end, &stored_window,
                                       filters ? ring_depth > 0 && kept[ring_depth - 1] : depth > 0);
            at = encoder.at;
            out = encoder.out;
            cursor_ns = encoder.ns;
            if (!took_all)
                break;
            continue;
        }

        int64_t ns = window_ns(&window, word);
        if (G_UNLIKELY(word - window.start >= window.length || ns < cursor_ns))
            break;
        bool is_kept;
        if (record_kind(word) == RECORD_END) {
            if (G_UNLIKELY((filters ? ring_depth : depth) == 0))
                break;
            is_kept = !filters || kept[--ring_depth];
            if (is_kept) {
                depth--;
                out = chunk_put_end(out, ns - cursor_ns);
            }
        } else {
            uint32_t site = site_of(&sites, word);
            if (G_UNLIKELY(filters ? site == SITE_UNSEEN || ring_depth >= RING_MAX_FRAMES
                                   : !is_wanted(site) || depth >= RING_MAX_FRAMES))
                break;
            is_kept = !filters || (kept[ring_depth++] = is_wanted(site));
            if (is_kept) {
                writer->open[depth++] = (OpenSpan){ ns, site };
                out = chunk_put_begin(out, site, ns - cursor_ns);
            }
        }
        if (is_kept)
            cursor_ns = ns;
        else
            writer->info.n_events--;
        at++;
    }

    if (!filters && depth > tap->depth)
        memset(kept + tap->depth, true, depth - tap->depth);
    tap->depth = filters ? ring_depth : depth;
    writer->info.n_events += at - cursor->at;
    writer->at = out;
    writer->depth = depth;
    writer->cursor_ns = cursor_ns;
    cursor->at = at;
    cursor->ns = MAX(cursor->ns, cursor_ns);
}

__attribute__((noinline)) static void encode_all(Tap *tap, RecordCursor *cursor, const uint64_t *end) {
    encode(tap, cursor, end, false);
}

__attribute__((noinline)) static void encode_filtered(Tap *tap, RecordCursor *cursor, const uint64_t *end) {
    encode(tap, cursor, end, true);
}

static void take_plain_records(Tap *tap, RecordCursor *cursor) {
    ChunkWriter *writer = &tap->writer;
    Session *session = tap->member->session;
    if (writer->at >= writer->limit || tap->state == TAP_WAITING ||
        !member_is_recording(tap->member, cursor->ns))
        return;

    /* The last record may be longer than its first word, which the chunk has room to spare for. */
    size_t n_words =
        MIN((size_t)(writer->limit - writer->at) / MAX_BYTES_PER_WORD + 1, session->n_events_left);
    const uint64_t *end = cursor->at + MIN(n_words, (size_t)(cursor->end - cursor->at));
    uint64_t n_before = writer->info.n_events;
    bool keeps_all =
        tap->depth == writer->depth && (tap->ring->taps->len == 1 || filter_keeps_all(session->filter));
    (keeps_all ? encode_all : encode_filtered)(tap, cursor, end);
    session_count_events(session, writer->info.n_events - n_before);
}

void tap_take_records(Tap *tap, RecordCursor *cursor) {
    for (Event event;; tap_take_event(tap, &event)) {
        take_plain_records(tap, cursor);
        if (!cursor_next(cursor, &event))
            return;
    }
}
