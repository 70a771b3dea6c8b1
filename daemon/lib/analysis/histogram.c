#include "daemon/lib/analysis/histogram.h"

#include <math.h>

#define MAX_EXACT_VALUES 128
#define STEPS (1U << HISTOGRAM_STEP_BITS)

void histogram_clear(Histogram *histogram) {
    g_free(histogram->cells);
    *histogram = (Histogram){ 0 };
}

static int64_t middle_of(uint32_t bucket) {
    unsigned shift = MAX(bucket / STEPS, 1) - 1;
    return (int64_t)(((uint64_t)(bucket - shift * STEPS) << shift) + (UINT64_C(1) << shift) / 2);
}

/* The buckets grow by whole doublings, so they are copied a few dozen times at most. */
static void cover_range(Histogram *histogram) {
    uint32_t first = histogram_bucket(histogram->min) / STEPS * STEPS;
    uint32_t n_buckets = histogram_bucket(histogram->max) / STEPS * STEPS + STEPS - first;
    if (n_buckets == histogram->n_buckets)
        return;

    uint64_t *cells = g_new0(uint64_t, n_buckets);
    if (histogram->n_buckets > 0)
        memcpy(cells + histogram->first_bucket - first, histogram->cells,
               histogram->n_buckets * sizeof(*cells));
    else
        for (uint64_t i = 0; i < histogram->count; i++)
            cells[histogram_bucket(histogram->cells[i]) - first]++;
    g_free(histogram->cells);
    histogram->cells = cells;
    histogram->first_bucket = first;
    histogram->n_buckets = n_buckets;
}

static void insert_exact(Histogram *histogram, uint64_t value) {
    uint64_t at = histogram->count;
    if ((at & (at - 1)) == 0)
        histogram->cells = g_renew(uint64_t, histogram->cells, MAX(2 * at, 1));
    for (; at > 0 && histogram->cells[at - 1] > value; at--)
        histogram->cells[at] = histogram->cells[at - 1];
    histogram->cells[at] = value;
}

static void widen(Histogram *histogram, int64_t min, int64_t max) {
    histogram->min = histogram->count > 0 ? MIN(histogram->min, min) : min;
    histogram->max = MAX(histogram->max, max);
}

void histogram_add_slowly(Histogram *histogram, int64_t value, uint64_t count) {
    widen(histogram, value, value);
    if (histogram->n_buckets == 0 && count == 1 && histogram->count < MAX_EXACT_VALUES) {
        insert_exact(histogram, value);
    } else {
        cover_range(histogram);
        histogram->cells[histogram_bucket(value) - histogram->first_bucket] += count;
    }
    histogram->count += count;

    int64_t amount;
    add_saturating(&histogram->sum, __builtin_mul_overflow(value, count, &amount) ? INT64_MAX : amount);
}

bool histogram_next_bin(const Histogram *histogram, uint32_t *position, HistogramBin *ret) {
    if (histogram->n_buckets == 0 && *position < histogram->count) {
        *ret = (HistogramBin){ (int64_t)histogram->cells[(*position)++], 1 };
        return true;
    }
    while (*position < histogram->n_buckets) {
        uint32_t cell = (*position)++;
        if (histogram->cells[cell] == 0)
            continue;
        int64_t middle = middle_of(histogram->first_bucket + cell);
        *ret = (HistogramBin){ CLAMP(middle, histogram->min, histogram->max), histogram->cells[cell] };
        return true;
    }
    return false;
}

void histogram_merge(Histogram *into, const Histogram *from) {
    if (from->count == 0)
        return;

    int64_t sum = into->sum;
    HistogramBin bin;
    for (uint32_t position = 0; histogram_next_bin(from, &position, &bin);)
        histogram_add_slowly(into, bin.value, bin.count);

    /* The bins are rounded, but the sum, the minimum and the maximum can stay exact. */
    widen(into, from->min, from->max);
    into->sum = sum;
    add_saturating(&into->sum, from->sum);
}

int64_t histogram_percentile(const Histogram *histogram, double percent) {
    /* The small allowance keeps 99.9 % of 1000 at 999, which binary fractions would push over. */
    double rank = ceil((double)histogram->count * percent / 100 - 1e-6);
    if (rank <= 1)
        return histogram->min;
    if (rank >= (double)histogram->count)
        return histogram->max;

    HistogramBin bin = { 0 };
    for (uint32_t position = 0; rank > 0 && histogram_next_bin(histogram, &position, &bin);)
        rank -= (double)bin.count;
    return bin.value;
}

double histogram_mean(const Histogram *histogram) {
    return histogram->count > 0 ? (double)histogram->sum / (double)histogram->count : 0;
}
