/* Says what each kind of perf record means. */
#pragma once

#include "daemon/lib/perf/perf_decoder.h"

/* Takes the record that perf_buffer_peek() found in this buffer. */
void perf_records_take(PerfDecoder *decoder, size_t index);
/* Reports a gap up to `until_ns` if the buffer has now lost more records in all than were counted before. */
void perf_records_count_loss(PerfDecoder *decoder, size_t index, uint64_t n_in_all, int64_t until_ns);
