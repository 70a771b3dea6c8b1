#include "libclient/prune.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define N_HELD_WORDS 4096
#define CALIBRATION_NS 50000
#define N_CALIBRATIONS 3

struct Held {
    uint32_t n_words;
    uint32_t starts[RING_MAX_FRAMES]; /* n_words as it was when each deferred span began */
    uint64_t words[N_HELD_WORDS];     /* whole RECORD_ARGs */
};
_Static_assert(offsetof(Held, words) == 1032 && sizeof(Held) == 1032 + 32768,
               "copies share it; see layout.c");

/* Each round can only overestimate, so no span that is too short is kept. */
static double measure_ticks_per_ns(void) {
    double lowest = 1e6;
    for (int i = 0; i < N_CALIBRATIONS; i++) {
        uint64_t before = counter_read();
        int64_t start_ns = monotonic_ns(), elapsed_ns;
        do
            elapsed_ns = monotonic_ns() - start_ns;
        while (elapsed_ns < CALIBRATION_NS);
        double rate = (double)(counter_read() - before + 1) / (double)elapsed_ns;
        lowest = rate < lowest ? rate : lowest;
    }
    return lowest;
}

static uint64_t max_depth, min_ns, min_ticks;

bool prune_read_limits(void) {
    max_depth = number_from_environment("TRACED_DEPTH");
    min_ns = number_from_environment("TRACED_MIN_DURATION_NS");
    double ticks = min_ns ? (double)min_ns * measure_ticks_per_ns() : 0;
    min_ticks = ticks < 0x1p63 ? (uint64_t)ticks : UINT64_MAX;
    return max_depth || min_ns;
}

bool prune_configure(Writer *writer) {
    writer->max_depth = max_depth && max_depth < UINT32_MAX ? max_depth : UINT32_MAX;
    if (min_ns && !writer->held && !writer->prepared) {
        int saved_errno = errno;
        Held *held = mmap(NULL, sizeof(Held), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        writer->held = held == MAP_FAILED ? NULL : held;
        errno = saved_errno;
    }
    writer->min_duration = 0;
    if (writer->held)
        writer->min_duration = writer->uses_counter ? min_ticks : min_ns;
    return max_depth || writer->held;
}

/* If the process dies now, the daemon takes the deferred spans from the frames, as it does after a gap. */
static void mirror_stack(Writer *writer, uint32_t depth, uint64_t now) {
    uint32_t n_written = writer->first_deferred ? writer->first_deferred - 1 : depth;
    STORE(writer->ring->gap_low, writer->low < n_written ? writer->low : n_written);
    STORE(writer->ring->gap_depth, depth);
    STORE(writer->ring->gap_last_time, now);
    STORE(writer->ring->in_gap, writer->first_deferred || writer->in_gap);
}

void prune_defer(Writer *writer) {
    uint32_t top = writer->depth - 1;
    if (!writer->first_deferred) {
        writer->first_deferred = writer->depth;
        writer->held->n_words = 0;
        writer->limit = NULL;
    }
    writer->held->starts[top] = writer->held->n_words;
    mirror_stack(writer, writer->depth, writer->ring->frames[top].time);
}

bool prune_discards(Writer *writer) {
    uint32_t top = writer->depth - 1;
    if (top >= RING_MAX_FRAMES || !writer->ring->frames[top].site)
        return false;
    uint64_t now = writer_now(writer);
    if (now - writer->ring->frames[top].time >= writer->min_duration)
        return false;
    writer->held->n_words = writer->held->starts[top];
    if (writer->first_deferred == writer->depth)
        writer->first_deferred = 0;
    mirror_stack(writer, top, now);
    return true;
}

uint64_t *prune_hold(Writer *writer, size_t n_words) {
    Held *held = writer->held;
    if (held->n_words + n_words > N_HELD_WORDS)
        return NULL;
    held->n_words += n_words;
    return held->words + held->n_words - n_words;
}

static void write_record(Writer *writer, const uint64_t *words, size_t n_words, uint64_t time) {
    uint64_t *at = ring_make_room(writer, n_words, time);
    if (!at && writer->depth < writer->low)
        writer->low = writer->depth;
    writer->depth += record_kind(*words) == RECORD_BEGIN;
    if (at)
        writer_commit(writer, mempcpy(at, words, n_words * sizeof(*words)));
    else
        ring_note_loss(writer, time);
}

static void write_arguments(Writer *writer, uint32_t from, uint32_t to, uint64_t time) {
    for (size_t n_words; from < to; from += n_words) {
        const uint64_t *record = &writer->held->words[from];
        n_words = 1 + words_for(record_high(*record) >> 3);
        write_record(writer, record, n_words, time);
    }
}

/* Replays the begins from the depth that each was made at, so that a SYNC or a gap among them is true. */
static void write_deferred_spans(Writer *writer) {
    uint32_t depth = writer->depth, first = writer->first_deferred - 1, n_written = 0;
    uint64_t time = 0;
    writer->first_deferred = 0;
    STORE(writer->ring->in_gap, writer->in_gap);
    for (uint32_t i = first; i < depth && i < RING_MAX_FRAMES; i++) {
        RingFrame frame = writer->ring->frames[i];
        if (!frame.site)
            continue;
        write_arguments(writer, n_written, writer->held->starts[i], time);
        n_written = writer->held->starts[i];
        writer->depth = i;
        time = frame.time;
        write_record(writer, &(uint64_t){ record_word(RECORD_BEGIN, (uint32_t)frame.site, time) }, 1, time);
    }
    write_arguments(writer, n_written, writer->held->n_words, time);
    writer->depth = depth;
}

uint64_t *ring_reserve(Writer *writer, size_t n_words, uint64_t now) {
    if (writer->first_deferred)
        write_deferred_spans(writer);
    return ring_make_room(writer, n_words, now);
}
