/*
 * Turns sampled call chains into frames: an address into a mapping, and an offset in a file into the name
 * that the plan gives it.
 */
#pragma once

#include "daemon/lib/perf/perf_decoder.h"

void perf_samples_init(PerfDecoder *decoder);
/* Call when the tables are replaced. */
void perf_samples_forget_sites(PerfDecoder *decoder);
void perf_samples_take(PerfThread *thread, const PerfRecord *record);

void perf_process_add_mapping(PerfDecoder *decoder, PerfProcess *process, const Pb__CodeMapping *given);
void perf_process_replace_mapping(PerfDecoder *decoder, PerfProcess *process, const Pb__CodeMapping *given);
void perf_process_copy_mappings(PerfDecoder *decoder, PerfProcess *process, const PerfProcess *parent);
void perf_process_clear_mappings(PerfDecoder *decoder, PerfProcess *process);
