/*
 * The descriptors of one KERNEL request, checked and mapped. Opening and closing both wait on the kernel,
 * so neither runs on the main thread.
 */
#pragma once

#include "daemon/lib/perf/perf_buffer.h"
#include "ipc/message.h"
#include "proto/kernel.pb-c.h"

typedef struct PerfEvents {
    uid_t sender;
    Pb__KernelPlan *plan; /* every index in it is in range */
    uint64_t plan_bytes;  /* the memory that it takes */
    GArray *fds;
    PerfBuffer *buffers;
    GHashTable *by_id;    /* Pb__PerfEvent by a pointer to its id */
    Descriptors *sampler; /* This holds the sampler's socket, or is NULL. */
    int64_t clock_offset_ns;
} PerfEvents;

typedef struct UnpackBudget {
    uint64_t used, limit;
} UnpackBudget;

/* Two bytes of a packed message can become hundreds, so the memory is counted as it is taken. */
ProtobufCMessage *unpack_within(UnpackBudget *budget, const ProtobufCMessageDescriptor *type,
                                const uint8_t *packed, size_t size);

/* What is left of the user's quotas. */
typedef struct Allowance {
    uint64_t n_bytes, n_fds;
} Allowance;

/* Reads the plan from a sealed memfd, and takes the descriptors that wait in a socket. */
bool perf_events_open(PerfEvents *events, int plan_fd, size_t plan_size, int socket, Allowance allowance,
                      GError **error);
/* Takes the descriptor, unless it is of the wrong kind. */
bool perf_events_take_sampler(PerfEvents *events, int *socket, GError **error);
void perf_events_close(PerfEvents *events);
/*
 * Returns how many records a buffer has had no room for, by its events' own counts. Before Linux 6.0 that
 * is always 0.
 */
uint64_t perf_events_count_lost(const PerfEvents *events, size_t buffer);
