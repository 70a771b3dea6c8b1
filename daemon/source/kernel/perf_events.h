/* The descriptors of one KERNEL request, checked and mapped. Opening and closing both wait on the kernel. */
#pragma once

#include "daemon/lib/perf/perf_buffer.h"
#include "proto/kernel.pb-c.h"

typedef struct Feed {
    uid_t sender;
    Pb__KernelPlan *plan; /* every index in it is in range */
    uint64_t plan_bytes;  /* the memory that it takes */
    GArray *fds;
    PerfBuffer *buffers;
    GHashTable *events; /* Pb__PerfEvent by a pointer to its id */
} Feed;

/* What is left of the user's quotas. */
typedef struct Allowance {
    uint64_t n_bytes, n_fds;
} Allowance;

/* Reads the plan from a sealed memfd, and takes the descriptors that wait in a socket. */
bool feed_open(Feed *feed, int plan_fd, size_t plan_size, int socket, Allowance allowance, GError **error);
void feed_close(Feed *feed);
/* How many records a buffer has had no room for, by its events' own counts; 0 before Linux 6.0. */
uint64_t feed_count_lost(const Feed *feed, size_t buffer);
