/*
 * Extends a session's probes to the CPUs that come online later. Probes report through events that are bound
 * to a CPU, and the kernel opens none on a CPU that is offline, and ends those of a CPU that goes offline.
 * The daemon has no right to open them, so a small process does, for as long as the probes exist.
 */
#pragma once

#include "daemon/lib/probes/perf_event.h"
#include "daemon/lib/probes/probe_bpf.h"

typedef struct CpuWatch {
    const ProbeBpf *bpf;
    uint32_t program_id; /* The watcher exits once the kernel has freed this BPF program. */
    int cgroup_fd;       /* This is -1, or limits what the output events report. */
    struct perf_event_attr output, tasks;
    bool sees_all_tasks;    /* Each CPU needs the second event too. */
    const int *buffer_fds;  /* Each CPU has two buffers: first for tasks, and then for probes. */
    const bool *is_covered; /* These CPUs have their events already. */
    size_t n_cpus;
} CpuWatch;

/* Returns a flag for each of the CPUs, to g_free(). */
bool *cpus_online(size_t n_cpus);
/* Starts the watcher as a child, and returns its pid or -1. */
pid_t cpu_watcher_start(const CpuWatch *watch);
