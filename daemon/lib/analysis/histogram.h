/*
 * A histogram is a distribution of durations. The first few values are kept exactly. After that they are
 * counted in log-linear buckets, 64 to each doubling, so a percentile is off by at most 1/128. Only the
 * buckets between the smallest and the largest value take memory. A zeroed histogram is empty.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define HISTOGRAM_STEP_BITS 6

typedef struct Histogram {
    uint64_t count;
    int64_t sum, min, max;
    uint32_t first_bucket, n_buckets; /* There are no buckets while the values are exact. */
    uint64_t *cells;                  /* a count for each bucket, or the values in ascending order */
} Histogram;

/* A bin stands for `count` values at or near `value`. */
typedef struct HistogramBin {
    int64_t value;
    uint64_t count;
} HistogramBin;

/* Frees the memory and leaves the histogram empty. */
void histogram_clear(Histogram *histogram);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Histogram, histogram_clear)

void histogram_merge(Histogram *into, const Histogram *from);
/* Returns the smallest value that `percent` of all are at or below, or 0 if the histogram is empty. */
int64_t histogram_percentile(const Histogram *histogram, double percent);
double histogram_mean(const Histogram *histogram);
/* Gives the occupied bins in ascending order, starting from a `position` of 0. */
bool histogram_next_bin(const Histogram *histogram, uint32_t *position, HistogramBin *ret);

/* Times come from files and may be anything, so their sums saturate. */
static inline void add_saturating(int64_t *sum, int64_t amount) {
    if (G_UNLIKELY(__builtin_add_overflow(*sum, amount, sum)))
        *sum = amount < 0 ? INT64_MIN : INT64_MAX;
}

static inline uint32_t histogram_bucket(uint64_t value) {
    unsigned shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(value | 1 << HISTOGRAM_STEP_BITS);
    return (shift << HISTOGRAM_STEP_BITS) + (uint32_t)(value >> shift);
}

void histogram_add_slowly(Histogram *histogram, int64_t value, uint64_t count);

/* The value must not be negative. */
static inline void histogram_add(Histogram *histogram, int64_t value) {
    uint32_t cell = histogram_bucket(value) - histogram->first_bucket;
    if (G_UNLIKELY(cell >= histogram->n_buckets || value < histogram->min || value > histogram->max)) {
        histogram_add_slowly(histogram, value, 1);
        return;
    }
    histogram->cells[cell]++;
    histogram->count++;
    add_saturating(&histogram->sum, value);
}
