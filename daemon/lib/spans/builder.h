/* The span builder: chunks in, the span stream out. Its memory follows depth and threads, not events. */
#pragma once

#include "daemon/lib/spans/span.h"

typedef struct Builder Builder;

/* The tables may grow between calls. */
Builder *builder_new(const Tables *tables, SpanSink *sink);
void builder_free(Builder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Builder, builder_free)

/* Returns false if the chunk is malformed; what came before the fault is delivered. */
bool builder_add_chunk(Builder *builder, const Chunk *chunk);
/* Takes only its counters and async events, which spans outside the chunk depend on. */
bool builder_skim_chunk(Builder *builder, const Chunk *chunk);
/* Shows a chunk that could not be read as a gap. */
void builder_lose_chunk(Builder *builder, const ChunkInfo *info);
/* Starts counters from the tables' bases, shown no earlier than `ns`. Call it before the first chunk. */
void builder_start_counters(Builder *builder, int64_t ns);
void builder_start_counter(Builder *builder, const Pb__CounterBase *base, int64_t ns);
/* Drops a process's counters and ends its async spans, so that another may have its id. */
void builder_forget_process(Builder *builder, uint32_t process);
/* Says that chunks before `ns` are left out on purpose, so that their absence is not flagged as a gap. */
void builder_ignore_before(Builder *builder, int64_t ns);
/* Promises that no chunk to come starts before `ns`, which releases what was held back. */
void builder_advance(Builder *builder, int64_t ns);
/* Ends the thread's open spans, flagged, and frees its state. */
void builder_end_thread(Builder *builder, uint32_t thread);
/* The same for a thread whose spans are known to have stayed open until `ns`. */
void builder_end_thread_at(Builder *builder, uint32_t thread, int64_t ns);
/* The same for every thread and async span. */
void builder_finish(Builder *builder);

/* The bytes that builder_finish() would free, near enough. The builder can go on after that. */
size_t builder_size(const Builder *builder);
/* Visits the spans that are open now, async ones included, parents first. */
void builder_visit_open(Builder *builder, void (*visit)(void *context, Span *span), void *context);
/* Whether any chunk was malformed. Of a thread with several streams, that may show only when it is released.
 */
bool builder_met_malformed(const Builder *builder);
