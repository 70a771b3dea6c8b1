/*
 * One walk makes a histogram of the spans' lengths, which gives the weight that remains at each minimum. The
 * size of an export is about `fixed + per_weight * weight`, and exports of a small slice of the capture give
 * those two numbers for this format and this data. The minimum follows from that, and the export is written
 * once.
 *
 * The estimate is only a first guess. If the result is too large or leaves much room, its true size corrects
 * the estimate, and the export is written again. Formats that sum up call paths need that more often. Every
 * choice depends on sizes alone, so the result is the same for any number of threads.
 */
#include "daemon/lib/export/fit.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/lib/base/units.h"
#include "daemon/lib/export/notes.h"
#include "daemon/lib/export/span_lengths.h"

/* These are shares of the room. */
#define AIM 0.94
#define FULL_ENOUGH 0.86
/* An attempt is measured up to this many times the room, and given up beyond that. */
#define MAX_OVERSHOOT 4
#define TRUSTED_ERROR 0.2
#define MAX_GUESSES 3
#define SLICES 32
#define MIN_SLICE_CHUNKS 4

typedef struct Fit {
    Export *export;
    const Exporter *exporter;
    FitTarget target;
    off_t start; /* Where the export starts in a regular file, or -1 if the output cannot be taken back. */
    Query query;
    GArray *steps;
    double fixed_bytes, bytes_per_weight;
    GPtrArray *warnings; /* Of the last attempt. */
    GError *error;
} Fit;

static const LengthStep *step_at(const Fit *fit, guint step) {
    return &g_array_index(fit->steps, LengthStep, step);
}

static void note_loss(const Fit *fit, Export *export, guint step) {
    uint64_t n_spans = step_at(fit, 0)->n_spans, n_kept = step_at(fit, step)->n_spans;
    bool spans_only = fit->query.spans_only;
    g_autofree char *spans =
        g_strdup_printf("%s of %s spans, those shorter than %s, %s ", format_count(n_spans - n_kept).text,
                        format_count(n_spans).text, format_duration(step_at(fit, step)->min_ns).text,
                        spans_only ? "and" : "with");
    if (step > 0 || spans_only)
        note_left_out(export, "to fit %s, left out %s%s", format_size(fit->target.max_bytes).text,
                      step > 0 ? spans : "",
                      spans_only ? "all marks, flows, counters, samples and thread states"
                                 : "any marks and flows in them");
}

/* Returns the size, which is `max_size` for any larger one. A format that refuses to be empty has size 0. */
static double write_once(Fit *fit, Query query, guint step, int fd, uint64_t max_size) {
    g_autoptr(Output) output = output_new(fd, fit->target.gzip, fit->target.label);
    g_autoptr(GString) left_out = g_string_new(fit->export->left_out->str);
    output_set_limits(output, fit->target.max_bytes, max_size);
    query.min_duration_ns = step_at(fit, step)->min_ns;
    Export export = *fit->export;
    export.query = &query;
    export.output = output;
    export.left_out = left_out;
    export.warnings = fit->warnings;
    g_ptr_array_set_size(fit->warnings, 0);
    note_loss(fit, &export, step);

    g_autoptr(GError) error = NULL;
    if (fit->exporter->write(&export, &error) && output_finish(output, &error))
        return (double)output_size(output);
    output_finish(output, NULL);
    if (output_size(output) > max_size)
        return (double)max_size;
    if (fd >= 0 && !fit->error)
        fit->error = g_steal_pointer(&error);
    return 0;
}

/* The slice is a stretch of time in the middle of the chosen chunks.
 * Returns how many such slices there are. */
static double choose_slice(const Fit *fit, char **ret_from, char **ret_to) {
    Capture *capture = fit->export->capture;
    const ChunkEntry *chunks = (const ChunkEntry *)capture_chunks(capture)->data;
    guint first = 0, end = capture_chunks(capture)->len;
    int64_t from_ns, to_ns;
    query_time_range(&fit->query, capture, &from_ns, &to_ns, NULL);
    while (first < end && chunks[first].info.base_ns < from_ns)
        first++;
    while (first < end && chunks[end - 1].info.base_ns > to_ns)
        end--;

    guint n_chunks = MAX((end - first) / SLICES, MIN_SLICE_CHUNKS),
          middle = (first + end - MIN(n_chunks, end)) / 2;
    if (end - first <= 2 * n_chunks ||
        chunks[middle].info.base_ns == chunks[middle + n_chunks].info.base_ns) {
        *ret_from = g_strdup(fit->query.from);
        *ret_to = g_strdup(fit->query.to);
        return 1;
    }
    int64_t begin_ns = capture_summary(capture).begin_ns;
    *ret_from = g_strdup_printf("%" PRId64 "ns", MAX(chunks[middle].info.base_ns - begin_ns, 0));
    *ret_to = g_strdup_printf("%" PRId64 "ns", MAX(chunks[middle + n_chunks].info.base_ns - begin_ns, 1));
    return (double)(end - first) / n_chunks;
}

static double estimate_size(const Fit *fit, guint step) {
    return fit->fixed_bytes + fit->bytes_per_weight * step_at(fit, step)->weight;
}

/* Returns the step in [low, high] that keeps the most within `share` of the room, by the estimate. */
static guint guess_step(const Fit *fit, guint low, guint high, double share) {
    while (low < high && estimate_size(fit, low) > share * (double)fit->target.max_bytes)
        low++;
    return low;
}

static void estimate_from_slice(Fit *fit) {
    g_autofree char *from = NULL, *to = NULL;
    double n_slices = choose_slice(fit, &from, &to);
    Query slice = fit->query;
    slice.from = from;
    slice.to = to;
    Query bare = slice;
    bare.spans_only = true;
    g_autoptr(GArray) lengths = span_lengths_collect(&slice, fit->export->capture, NULL);
    guint last = fit->steps->len - 1;

    /* Counters, samples and states stay at any minimum, so they grow with the capture, unlike the header. */
    double header = write_once(fit, bare, last, -1, UINT64_MAX), empty = header;
    if (!fit->query.spans_only)
        empty = write_once(fit, slice, last, -1, UINT64_MAX);
    fit->fixed_bytes = header + MAX(empty - header, 0) * n_slices;

    /* Long spans cost more bytes than short ones, so a second round measures near the minimum to be used. */
    fit->bytes_per_weight = 1;
    for (guint round = 0, step = 0; lengths && round < 2 && (round == 0 || step > 0); round++) {
        double weight = span_lengths_weight_at(lengths, step_at(fit, step)->min_ns);
        double size = weight > 0 ? write_once(fit, slice, step, -1, UINT64_MAX) : 0;
        if (size > empty && (round == 0 || weight >= SLICES))
            fit->bytes_per_weight = (size - empty) / weight;
        step = guess_step(fit, 0, last, AIM);
    }
}

static bool estimate(Fit *fit) {
    g_clear_pointer(&fit->steps, g_array_unref);
    fit->steps = span_lengths_collect(&fit->query, fit->export->capture, &fit->error);
    if (fit->steps)
        estimate_from_slice(fit);
    return fit->steps;
}

static double attempt(Fit *fit, guint step) {
    int fd = fit->start >= 0 ? fit->target.fd : -1;
    if (fd >= 0 && (ftruncate(fd, fit->start) < 0 || lseek(fd, fit->start, SEEK_SET) < 0) && !fit->error)
        fail_errno(&fit->error, errno, "cannot write %s", fit->target.label);
    uint64_t max_size = MIN(fit->target.max_bytes, UINT64_MAX / MAX_OVERSHOOT) * MAX_OVERSHOOT;
    return fit->error ? 0 : write_once(fit, fit->query, step, fd, max_size);
}

/* Nothing is left out unless it is known, or very likely, that the whole export is too large. */
static bool all_may_fit(const Fit *fit) {
    return guess_step(fit, 0, 1, 1 / FULL_ENOUGH) == 0;
}

/* Returns the step to use, or the number of steps if none fits. A regular file then holds that export. */
static guint search(Fit *fit) {
    double room = (double)fit->target.max_bytes;
    guint low = 0, best = fit->steps->len, step = 0;
    for (unsigned round = 0; low < best && !fit->error; round++) {
        if (round >= MAX_GUESSES)
            step = low + (best - low) / 2;
        else
            step = low == 0 && all_may_fit(fit) ? 0 : guess_step(fit, low, best - 1, AIM);
        double size = attempt(fit, step), weight = step_at(fit, step)->weight;
        bool was_foreseen = fabs(estimate_size(fit, step) - size) < TRUSTED_ERROR * size;
        if (weight > 0 && size > fit->fixed_bytes)
            fit->bytes_per_weight = (size - fit->fixed_bytes) / weight;
        if (size > room) {
            low = step + 1;
            continue;
        }
        best = step;
        /* A coarse clock gives many spans one length, so the next step may be far beyond the room. */
        if (was_foreseen && weight > 0 && guess_step(fit, low, best, 1 / AIM) == best)
            break;
        if (size >= FULL_ENOUGH * room && !(low == 0 && all_may_fit(fit)))
            break;
    }
    if (best != step && best < fit->steps->len && fit->start >= 0)
        attempt(fit, best);
    return best;
}

static guint choose_step(Fit *fit) {
    if (!estimate(fit))
        return 0;
    /* What is not a span may take half of the room, unless there is room for everything. */
    bool is_crowded = fit->fixed_bytes > (double)fit->target.max_bytes / 2;
    if (is_crowded && guess_step(fit, 0, 1, 2) == 0 && attempt(fit, 0) <= (double)fit->target.max_bytes)
        return 0;
    guint step = is_crowded ? fit->steps->len : search(fit);
    if (step < fit->steps->len || fit->error)
        return step;
    fit->query.spans_only = true;
    return estimate(fit) ? search(fit) : 0;
}

bool fit_write(Export *export, const Exporter *exporter, FitTarget target, GError **error) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    Fit fit = { export, exporter, target, -1, *export->query, .warnings = warnings };
    struct stat status;
    if (fstat(target.fd, &status) == 0 && S_ISREG(status.st_mode) &&
        lseek(target.fd, 0, SEEK_CUR) == status.st_size)
        fit.start = status.st_size;

    guint step = choose_step(&fit);
    g_autoptr(GArray) steps = fit.steps;
    if (!fit.error && step == steps->len)
        fail(&fit.error, "even with no spans, the export is larger than %s; give --fit a larger size",
             format_size(target.max_bytes).text);
    if (fit.start < 0 && !fit.error)
        write_once(&fit, fit.query, step, target.fd, target.max_bytes + 1);
    if (fit.error) {
        g_propagate_error(error, fit.error);
        return false;
    }
    for (guint i = 0; i < warnings->len; i++)
        export_warn(export, "%s", (const char *)warnings->pdata[i]);
    return true;
}
