/*
 * A resume point says where a live thread stood in its session's storage when the last daemon ended. With
 * the position that the daemon saved in the thread's ring, it tells how many events died with that daemon.
 */
#pragma once

#include "daemon/lib/capture/capture.h"

typedef struct ResumePoint {
    uint64_t n_events; /* kept and lost */
    uint64_t next_sequence;
    int64_t cursor_ns;
    uint32_t depth;
    OpenSpan open[CHUNK_MAX_FRAMES];
} ResumePoint;

typedef struct ResumePoints ResumePoints;

ResumePoints *resume_points_new(Capture *capture);
/*
 * These two serve chunks that are not in a file. Add the last chunk of each thread, with the count of all
 * its events, kept and lost.
 */
ResumePoints *resume_points_new_empty(int64_t end_ns);
void resume_points_add(ResumePoints *points, const Tables *tables, const Chunk *last, uint64_t n_events);
void resume_points_free(ResumePoints *points);

/* The caller frees the point. A thread with no chunks gets an empty point. */
ResumePoint *resume_points_take(ResumePoints *points, uint32_t thread);
