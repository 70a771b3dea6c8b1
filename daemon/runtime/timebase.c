#include "daemon/runtime/timebase.h"

#include "daemon/lib/base/units.h"
#include "ipc/clock.h"

#define CALIBRATION_NS (200 * NS_PER_US)
#define N_RATES_TO_BELIEVE 3
#define N_COST_SAMPLES 256
/* Over a shorter time, the jitter of the pairings outweighs any real difference of rate. */
#define LONG_STRETCH_NS (10 * NS_PER_MS)

Pairing pairing_now(void) {
    Pairing best = { 0 };
    uint64_t least_spread = UINT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = counter_read();
        int64_t ns = monotonic_ns();
        uint64_t spread = counter_read() - before;
        if (spread < least_spread) {
            least_spread = spread;
            best = (Pairing){ before + spread / 2, ns };
        }
    }
    return best;
}

static const Pairing *pairing_at(const Timebase *timebase, uint64_t position) {
    return &timebase->pairings[position % TIMEBASE_PAIRINGS];
}

static uint64_t rate_between(const Pairing *from, const Pairing *to) {
    return ((unsigned __int128)(to->ns - from->ns) << STRETCH_SHIFT) / (to->ticks - from->ticks);
}

static bool rates_agree(uint64_t a, uint64_t b) {
    return MAX(a, b) - MIN(a, b) < b / 64;
}

/*
 * One odd rate means that the counter ran on through a suspend, which CLOCK_MONOTONIC does not count. Several
 * in a row that agree mean that the counter has a new rate, as after a virtual machine has moved to another
 * host.
 */
static void learn_rate(Timebase *timebase, Pairing pairing) {
    if (timebase->usual_rate && pairing.ns - timebase->measured_from.ns <= LONG_STRETCH_NS)
        return;
    uint64_t rate = rate_between(&timebase->measured_from, &pairing);
    timebase->measured_from = pairing;
    timebase->n_odd_rates = rates_agree(rate, timebase->odd_rate) ? timebase->n_odd_rates + 1 : 1;
    timebase->odd_rate = rate;
    if (timebase->usual_rate && !rates_agree(rate, timebase->usual_rate) &&
        timebase->n_odd_rates < N_RATES_TO_BELIEVE)
        return;
    timebase->usual_rate = rate;
    timebase->odd_rate = 0;
}

void timebase_add(Timebase *timebase, Pairing pairing) {
    if (timebase->end > timebase->first) {
        const Pairing *latest = timebase_latest(timebase);
        if (pairing.ticks == latest->ticks || pairing.ns <= latest->ns)
            return;
        if (pairing.ticks < latest->ticks)
            timebase->first = timebase->end; /* the counter was reset */
        else
            learn_rate(timebase, pairing);
    }
    if (timebase->end == timebase->first)
        timebase->measured_from = pairing;
    timebase->pairings[timebase->end++ % TIMEBASE_PAIRINGS] = pairing;
    if (timebase->end - timebase->first > TIMEBASE_PAIRINGS)
        timebase->first++;
}

/* An empty scope costs its two readings of the counter; the rest of its work runs in their shadow. */
static void measure_counter(Timebase *timebase) {
    uint64_t least_total = UINT64_MAX, least_step = UINT64_MAX;
    for (int round = 0; round < 4; round++) {
        uint64_t start = counter_read(), previous = start;
        for (int i = 0; i < N_COST_SAMPLES; i++) {
            uint64_t now = counter_read();
            least_step = now > previous ? MIN(least_step, now - previous) : least_step;
            previous = now;
        }
        least_total = MIN(least_total, previous - start);
    }
    double ns_per_tick = (double)timebase->usual_rate / (double)(UINT64_C(1) << STRETCH_SHIFT);
    timebase->scope_cost_ns = 2 * ns_per_tick * (double)least_total / N_COST_SAMPLES;
    timebase->quantum_ns = ns_per_tick * (double)least_step;
}

void timebase_init(Timebase *timebase) {
    timebase->first = timebase->end = timebase->usual_rate = 0;
    timebase_add(timebase, pairing_now());
    while (monotonic_ns() - timebase_latest(timebase)->ns < CALIBRATION_NS) {
    }
    timebase_add(timebase, pairing_now());
    measure_counter(timebase);
}

/* Counts back from a pairing at the usual rate, but no further than `earliest_ns`. */
static ClockSegment stretch_before(const Timebase *timebase, const Pairing *to, uint64_t ticks,
                                   int64_t earliest_ns) {
    unsigned __int128 back_ns =
        (unsigned __int128)(to->ticks - ticks) * timebase->usual_rate >> STRETCH_SHIFT;
    if (back_ns > (uint64_t)(to->ns - earliest_ns))
        return (ClockSegment){ ticks, 1, earliest_ns, 0 };
    return (ClockSegment){ ticks, to->ticks - ticks, to->ns - (int64_t)back_ns, timebase->usual_rate };
}

ClockSegment timebase_stretch(const Timebase *timebase, uint64_t ticks) {
    uint64_t low = timebase->first, high = timebase->end - 1;
    if (ticks >= pairing_at(timebase, high)->ticks)
        return (ClockSegment){ ticks, 1, pairing_at(timebase, high)->ns, 0 };
    if (ticks < pairing_at(timebase, low)->ticks)
        return stretch_before(timebase, pairing_at(timebase, low), ticks, 0);

    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (pairing_at(timebase, middle)->ticks <= ticks)
            low = middle;
        else
            high = middle;
    }
    const Pairing *from = pairing_at(timebase, low), *to = pairing_at(timebase, high);
    uint64_t rate = rate_between(from, to);
    if (to->ns - from->ns > LONG_STRETCH_NS && !rates_agree(rate, timebase->usual_rate))
        return stretch_before(timebase, to, ticks, from->ns);
    return (ClockSegment){ from->ticks, to->ticks - from->ticks, from->ns, rate };
}
