/* Takes a probe hit's perf record apart, and gives the values of its arguments. */
#pragma once

#include "daemon/lib/capture/event.h"
#include "daemon/lib/perf/perf_buffer.h"
#include "proto/kernel.pb-c.h"

typedef struct HitValues {
    const Pb__KernelPlan *plan;
    const Pb__ProbePoint *point;
    const uint64_t *registers;
    size_t n_registers;
    const uint64_t *reads; /* This is the raw data after the point, which proto/kernel.proto describes. */
    size_t n_read_words;
} HitValues;

/* `event` is the plan's row for the record's id.
 * Returns false if the record is no probe hit, or is cut off. */
bool hit_values_read(HitValues *ret, const Pb__KernelPlan *plan, const Pb__PerfEvent *event,
                     const PerfRecord *record);
/* Returns false if the value is missing.
 * A text that was cut is put into `scratch`, with a mark at its end. */
bool hit_values_get(const HitValues *hit, const Pb__ProbeValue *format, GString **scratch, Value *ret);
