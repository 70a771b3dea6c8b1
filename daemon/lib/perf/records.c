#include "daemon/lib/perf/records.h"

#include "daemon/lib/perf/probes.h"
#include "daemon/lib/perf/threads.h"

/* An event that the plan lacks was opened later, on a CPU that came online. Those carry their points. */
static void take_sample(PerfThread *thread, const PerfRecord *record) {
    const PerfDecoder *decoder = thread->decoder;
    const Pb__PerfEvent *event = g_hash_table_lookup(decoder->events, &record->event_id);
    HitValues values;
    if (hit_values_read(&values, decoder->plan, event ?: &(Pb__PerfEvent){ .carries_point = true }, record))
        perf_probes_take_hit(thread, &values, record->ns);
}

static void lose_calls(PerfThread *thread) {
    if (!thread->calls || thread->calls->len == 0)
        return;
    perf_thread_emit(thread, STREAM_PROBES, (Event){ .kind = EVENT_GAP });
    perf_probes_abandon(thread, 0);
}

/*
 * The kernel does not say whose records were lost. So every thread loses its open calls, and
 * the thread that was seen last gets the count.
 */
void perf_records_count_loss(PerfDecoder *decoder, size_t index, uint64_t n_in_all, int64_t until_ns) {
    const Pb__KernelPlan *plan = decoder->plan;
    PerfBuffer *buffer = &decoder->buffers[index];
    buffer->was_full = false;
    if (n_in_all <= buffer->n_lost_counted)
        return;
    uint64_t n_lost = n_in_all - buffer->n_lost_counted;
    buffer->n_lost_counted = n_in_all;
    int64_t from_ns = MIN(buffer->last_ns ?: until_ns, until_ns);

    Stream stream = plan->sample_period_ns ? STREAM_SAMPLES : STREAM_SCHED;
    if (plan->buffers[index]->holds_probes) {
        stream = STREAM_PROBES;
        perf_decoder_visit(decoder, lose_calls);
    }
    PerfThread *thread = perf_threads_any(decoder, buffer->last_tid);
    if (thread && decoder->is_recording)
        perf_thread_emit(thread, stream,
                         (Event){ .kind = EVENT_GAP,
                                  .ns = from_ns,
                                  .id = until_ns - from_ns,
                                  .count = MIN(n_lost, UINT32_MAX) });
}

void perf_records_take(PerfDecoder *decoder, size_t index) {
    PerfBuffer *buffer = &decoder->buffers[index];
    const PerfRecord *record = &buffer->next;
    switch (record->type) {
    case PERF_RECORD_LOST:
        if (record->n_words >= 2)
            perf_records_count_loss(decoder, index, buffer->n_lost_reported += record->words[1], record->ns);
        return;
    case PERF_RECORD_FORK:
        return perf_threads_take_fork(decoder, record);
    case PERF_RECORD_COMM:
        return perf_threads_take_name(decoder, record);
    case PERF_RECORD_EXIT:
        return perf_threads_take_exit(decoder, record);
    default:
        break;
    }

    /* Probes fire in every process;
     * the other events of a plan that is bound to threads are the targets' own. */
    bool is_target = !decoder->plan->sees_all_tasks && !decoder->plan->buffers[index]->holds_probes;
    PerfThread *thread = perf_threads_find(decoder, record->pid, record->tid)
                             ?: (is_target ? perf_threads_adopt(decoder, record) : NULL);
    if (!thread)
        return;
    buffer->last_tid = thread->tid;
    if (record->type == PERF_RECORD_SAMPLE)
        take_sample(thread, record);
}
