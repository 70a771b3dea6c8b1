/*
 * Each export runs in a process of its own, so that its memory can be limited, and neither a crash nor an
 * output that never answers reaches the daemon. They are forked from one that holds no threads or clients.
 */
#pragma once

#include "daemon/lib/base/error.h"
#include "proto/control.pb-c.h"

typedef struct ExportJob {
    const Pb__Request *request; /* for its query and options */
    char *label;
    int capture_fd, output_fd; /* they stay the caller's */
    uint64_t size;             /* of the capture */
} ExportJob;

/* Request before any thread starts. */
bool exporter_open(GError **error);
void exporter_close(void);

/* If that process is killed, the next export runs the daemon's program with this flag, which must serve. */
#define EXPORTER_FLAG "--serve-exports"
G_GNUC_NORETURN void exporter_serve(void);

/*
 * Returns a socket, or -1. It gives a packed Reply, and is at its end once the process has gone. Shutting it
 * down for writing kills the process.
 */
int exporter_start(const ExportJob *job, GError **error);
