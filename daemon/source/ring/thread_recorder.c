#include "daemon/source/ring/thread_recorder.h"

#include "daemon/session/resume_points.h"
#include "daemon/session/session.h"
#include "daemon/source/kernel/kernel.h"

static void on_chunk(void *context, Chunk *chunk) {
    Tap *tap = context;
    tap->n_flushed += chunk->info.n_events + chunk->info.n_lost;
    tap->member->n_events += chunk->info.n_events;
    tap->member->n_lost += chunk->info.n_lost;
    session_add_chunk(tap->member->session, chunk);
}

void tap_note_thread(Tap *tap) {
    Session *session = tap->member->session;
    tap->writer.info.thread = kernel_share_thread(tap);
    Thread row = *tables_thread(session->tables, tap->writer.info.thread);
    const Ring *ring = tap->ring;
    row.id = tap->writer.info.thread;
    row.process = tap->member->process;
    row.name = ring ? (char *)ring->name : "(no ring)";
    if (ring) {
        row.tid = ring->host_tid;
        PB_SET(&row, inner_tid, ring->tid);
        PB_SET(&row, exited, ring->exited);
    }
    tap->writer.info.thread = tables_put_thread(session->tables, &row);
}

static Tap *tap_attach(Member *member, Ring *ring, uint32_t thread) {
    Tap *tap = g_new(Tap, 1);
    memset(tap, 0, offsetof(Tap, writer));
    tap->member = member;
    tap->ring = ring;
    tap->kept = g_byte_array_set_size(g_byte_array_new(), RING_MAX_FRAMES);
    chunk_writer_init(&tap->writer, thread, STREAM_CLIENT, on_chunk, tap);
    tap->link.data = tap;
    g_queue_push_tail_link(&member->taps, &tap->link);
    if (ring)
        g_ptr_array_add(ring->taps, tap);
    return tap;
}

Tap *tap_new(Member *member, Ring *ring) {
    Tap *tap = tap_attach(member, ring, 0);
    tap_note_thread(tap);
    session_count_names_of(member->session, member->client);
    return tap;
}

Tap *tap_find(const Member *member, const Ring *ring) {
    for (guint i = 0; i < ring->taps->len; i++)
        if (((Tap *)ring->taps->pdata[i])->member == member)
            return ring->taps->pdata[i];
    return NULL;
}

void tap_free(Tap *tap) {
    chunk_writer_flush(&tap->writer);
    if (tap->ring) {
        if (tap->ring->exited)
            tap_note_thread(tap);
        g_ptr_array_remove_fast(tap->ring->taps, tap);
    }
    if (!kernel_keeps_thread(tap->member->session, tap->writer.info.thread))
        session_end_thread(tap->member->session, tap->writer.info.thread);
    g_queue_unlink(&tap->member->taps, &tap->link);
    g_byte_array_unref(tap->kept);
    g_free(tap);
}

void tap_write_position(Tap *tap) {
    const ChunkWriter *writer = &tap->writer;
    uint64_t n_open = chunk_writer_is_empty(writer) ? 0 : writer->info.n_events + writer->info.n_lost;
    ReaderPosition *position = &ring_header(tap->ring)->positions[tap->member->slot];
    atomic_store_explicit(&position->session, tap->member->session->id, memory_order_relaxed);
    atomic_store_explicit(&position->thread, (uint64_t)tap->depth << 32 | writer->info.thread,
                          memory_order_relaxed);
    atomic_store_explicit(&position->n_events, tap->n_flushed + n_open, memory_order_relaxed);
}

static void carry_on(Tap *tap, const Bookmark *bookmark, uint32_t depth, uint64_t n_accounted) {
    ChunkWriter *writer = &tap->writer;
    tap->n_flushed = bookmark->n_events;
    writer->info.sequence = bookmark->next_sequence;
    writer->cursor_ns = tap->ring->cursor.ns = bookmark->cursor_ns;
    writer->depth = bookmark->depth;
    memcpy(writer->open, bookmark->open, MIN(bookmark->depth, CHUNK_MAX_FRAMES) * sizeof(OpenSpan));

    if (n_accounted > bookmark->n_events)
        tap_take_gap(tap, n_accounted - bookmark->n_events, writer->cursor_ns, writer->cursor_ns);
    if (n_accounted == bookmark->n_events && depth == writer->depth && depth <= RING_MAX_FRAMES) {
        memset(tap->kept->data, true, tap->depth = depth);
        tap->state = TAP_IN_STEP;
    } else if (writer->depth > 0) {
        chunk_writer_add(writer,
                         &(Event){ .kind = EVENT_ABANDON, .ns = writer->cursor_ns, .count = writer->depth });
    }
}

void tap_resume(Member *member, Ring *ring) {
    Session *session = member->session;
    for (int i = 0; session->bookmarks && i < RING_MAX_READERS; i++) {
        ReaderPosition *position = &ring_header(ring)->positions[i];
        if (position->session != session->id)
            continue;
        uint64_t thread_and_depth = position->thread;
        position->session = 0;

        /* A thread that reached the file has a row there; a younger one starts anew with all its events lost.
         */
        const Thread *row = tables_thread(session->tables, (uint32_t)thread_and_depth);
        bool is_known = row->id != 0 && row->process == member->process && row->inner_tid == ring->tid;
        g_autofree Bookmark *bookmark = bookmarks_take(session->bookmarks, is_known ? row->id : 0);
        if (is_known)
            g_strlcpy(ring->name, row->name, sizeof(ring->name));
        Tap *tap = is_known ? tap_attach(member, ring, row->id) : tap_new(member, ring);
        tap->state = TAP_BLIND;
        carry_on(tap, bookmark, thread_and_depth >> 32, position->n_events);
        return;
    }
}

static void push(Tap *tap, bool kept) {
    if (tap->depth == tap->kept->len)
        g_byte_array_set_size(tap->kept, tap->depth * 2);
    tap->kept->data[tap->depth++] = kept;
}

static void abandon_above(Tap *tap, uint32_t depth, int64_t ns) {
    uint64_t n_kept = 0;
    while (tap->depth > depth)
        n_kept += tap->kept->data[--tap->depth];
    if (n_kept > 0)
        chunk_writer_add(&tap->writer, &(Event){ .kind = EVENT_ABANDON, .ns = ns, .count = n_kept });
}

/* With no span open, an end or an argument may belong to one that began before the session or was filtered.
 */
static bool keeps_innermost(const Tap *tap, const Event *event) {
    const Member *member = tap->member;
    if (tap->depth > 0)
        return tap->kept->data[tap->depth - 1];
    if (!member_is_recording(member, tap->ring->cursor.ns))
        return false;
    if (tap->state == TAP_BLIND || event->kind == EVENT_FLOW_OUT || event->kind == EVENT_FLOW_IN)
        return true;
    return member->saw_everything;
}

/* Follows the depth, and turns the site into the session's. */
static bool keeps(Tap *tap, Event *event) {
    bool kept;
    switch (event->kind) {
    case EVENT_END:
        kept = keeps_innermost(tap, event);
        tap->depth -= tap->depth > 0;
        return kept;
    case EVENT_TICK:
    case EVENT_FLOW_OUT:
    case EVENT_FLOW_IN:
        return keeps_innermost(tap, event);
    case EVENT_ARG:
        return keeps_innermost(tap, event) && member_map_site(tap->member, &event->site);
    default:
        kept = member_is_recording(tap->member, tap->ring->cursor.ns) &&
               member_map_site(tap->member, &event->site);
        if (event->kind == EVENT_BEGIN)
            push(tap, kept);
        return kept;
    }
}

void tap_take_event(Tap *tap, const Event *given) {
    Session *session = tap->member->session;
    if (tap->state == TAP_WAITING || session->n_events_left == 0)
        return;
    if (given->kind == EVENT_ABANDON) {
        abandon_above(tap, tap->depth - MIN(tap->depth, given->count), given->ns);
        return;
    }
    if (given->kind == EVENT_BEGIN && tap->depth == RING_MAX_DEPTH) {
        tap->ring->client->fault = "a ring nests spans deeper than the limit";
        return;
    }

    Event event = *given;
    if (!keeps(tap, &event))
        return;
    if (G_UNLIKELY(tap->writer.cursor_ns == INT64_MIN))
        tap->writer.cursor_ns = tap->ring->cursor.ns;
    chunk_writer_add(&tap->writer, &event);
    if (event_is_counted(event.kind))
        session_count_events(session, 1);
}

void tap_take_gap(Tap *tap, uint64_t n_lost, int64_t from_ns, int64_t to_ns) {
    if (tap->member->session->n_events_left == 0 ||
        (tap->writer.depth == 0 && !member_is_recording(tap->member, to_ns)))
        return;
    from_ns = MAX(from_ns, tap->writer.cursor_ns);
    chunk_writer_add(
        &tap->writer,
        &(Event){ .kind = EVENT_GAP, .ns = from_ns, .id = MAX(to_ns - from_ns, 0), .count = n_lost });
}

void tap_take_stack(Tap *tap, const Stack *stack) {
    if (tap->member->session->n_events_left == 0)
        return;
    abandon_above(tap, tap->state == TAP_IN_STEP ? stack->low : 0, tap->writer.cursor_ns);
    tap->state = TAP_IN_STEP;

    while (tap->depth < stack->depth) {
        Event event = { .kind = EVENT_BEGIN_UNKNOWN, .ns = tap->ring->cursor.ns };
        bool kept = member_is_recording(tap->member, tap->ring->cursor.ns);
        if (tap->depth < stack->n_frames) {
            const OpenSpan *frame = &stack->frames[tap->depth];
            event = (Event){ .kind = EVENT_INHERIT, .site = frame->site, .ns = frame->begin_ns };
            kept = kept && member_map_site(tap->member, &event.site);
        }
        push(tap, kept);
        if (kept)
            chunk_writer_add(&tap->writer, &event);
    }
}
