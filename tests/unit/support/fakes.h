/* A runtime, a source and a sink for testing the daemon's parts without a daemon. */
#pragma once

#include "daemon/session/session.h"

/* A test that uses these as its setup and teardown fails if it leaves a hold or a charge behind. */
extern Runtime *test_runtime;
int runtime_setup(void **state);
int runtime_teardown(void **state);
#define runtime_test(test) cmocka_unit_test_setup_teardown(test, runtime_setup, runtime_teardown)

/* Runs the calls that are posted and the timers that are due, and those that they cause, without waiting. */
void run_pending(void);
#define run_until(condition)                                                                                 \
    while (!(condition))                                                                                     \
    loop_turn(test_runtime->loop)

/* Returns an open session that has not started. `options` holds "name=value" pairs between spaces. */
Session *open_session(const char *options);
/* Deletes the session and drops the reference. */
void discard_session(Session *session);

/* A source whose events the test writes. It has one process, and it can leave its syncs unanswered. */
typedef struct FakeSource {
    Source source;
    Channel *channel;
    ProcessRow *process;
    GQueue threads;
    bool is_stalled, is_recording, is_closed;
    unsigned n_resets;
    GQueue latches;
} FakeSource;

typedef struct FakeThread {
    FakeSource *source;
    ThreadRow *row;
    ChunkWriter writer;
} FakeThread;

void fake_source_add(FakeSource *source, Session *session);
/* Answers the syncs that have waited, and all later ones. */
void fake_source_release(FakeSource *source);
FakeThread *fake_thread_new(FakeSource *source, uint32_t tid);
void fake_thread_end(FakeThread *thread);
void fake_thread_emit(FakeThread *thread, EventKind kind, const char *name, int64_t ns);
void fake_thread_span(FakeThread *thread, const char *name, int64_t begin_ns, int64_t end_ns);

/* A sink that counts. While it is stalled it is congested, drops chunks, and answers no flush or close. */
typedef struct FakeSink {
    Sink sink;
    bool is_stalled, is_closed, was_exact;
    SinkEnd end;
    uint64_t n_events, n_ended_threads, n_forgotten_processes;
    SinkCallback *done;
    void *context;
} FakeSink;

void fake_sink_add(FakeSink *sink, Session *session, bool is_storage);
/* Answers the flush or close that waits, with the number of events as the size. */
void fake_sink_release(FakeSink *sink, const GError *error);
