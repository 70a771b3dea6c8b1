/* Opens perf events with the caller's rights, and lists each in a plan. */
#pragma once

#include "daemon/lib/probes/perf_event.h"
#include "daemon/lib/probes/plan.h"
#include "daemon/lib/probes/probe_bpf.h"

typedef struct Perf Perf;

/* The plan stays the caller's. */
Perf *perf_new(Plan *plan);
void perf_free(Perf *perf);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Perf, perf_free)

/* Finds out whether the kernel would let the caller set probes, and if not, says what that takes. */
bool perf_check_probes(GError **error);

/* Makes a buffer on each CPU. `cgroup_fd` is -1, or limits what the probes report. */
bool perf_prepare(Perf *perf, bool for_probes, int cgroup_fd, GError **error);

/* Without BPF, a probe can record registers but cannot read memory. */
bool perf_can_read(const Perf *perf);
bool perf_can_confine(const Perf *perf);
/* Keeps the breakpoints out of all other processes, and so also out of the later children of these. */
void perf_confine(Perf *perf, const GArray *pids);
bool perf_probes_process(const Perf *perf, pid_t pid);
/* `registers` is the mask of those that each hit reports. */
bool perf_prepare_probes(Perf *perf, uint64_t registers, GError **error);
/* Probes instructions of one file. The probes report nothing until perf_enable_probes(). */
bool perf_add_probes(Perf *perf, int file_fd, Probe *probes, size_t n, GError **error);

/* Follows a thread and all that it starts, as the plan says; or with -1, the forks and exits of every
 * process. */
bool perf_add_thread(Perf *perf, pid_t tid, bool from_exec, GError **error);

/* These make the two descriptors of a KERNEL request: the sealed plan,
 * and a socket in which the events wait. */
int perf_seal_plan(const Perf *perf, GError **error);
int perf_queue_descriptors(const Perf *perf, GError **error);
/* Call this once the session has the events. Returns the pid of the child in cpu_watcher.h, or -1 if there is
 * none. */
pid_t perf_enable_probes(const Perf *perf);
/* Tells whether a CPU is offline whose probes would be missing if it came online. */
bool perf_may_miss_a_cpu(const Perf *perf);
