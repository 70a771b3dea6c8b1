/* Opens perf events with the caller's rights, and lists each in a plan. */
#pragma once

#include <sys/types.h>

#include "ctl/remote/connection.h"
#include "daemon/lib/probes/plan.h"

#define MAX_SAMPLE_HZ 10000

typedef struct Perf Perf;

/* The plan stays the caller's. */
Perf *perf_new(Plan *plan);
void perf_free(Perf *perf);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Perf, perf_free)

/* Each finds out whether the kernel would let the caller do it, and if not, says what it takes. */
bool perf_check_threads(GError **error);
bool perf_check_probes(GError **error);
bool perf_check_process(pid_t pid, GError **error);

/* Makes a buffer on each CPU. `cgroup_fd` is -1, or stays the caller's and limits what the probes report. */
bool perf_prepare(Perf *perf, bool for_probes, int cgroup_fd, GError **error);

typedef struct Probe {
    uint64_t offset;
    uint32_t point;
    bool is_unfit; /* set if the kernel cannot probe that instruction */
} Probe;

bool perf_can_confine(const Perf *perf);
/* Keeps the breakpoints out of all processes but these, their later children among them. */
void perf_confine(Perf *perf, const GArray *pids);
bool perf_reaches(const Perf *perf, pid_t pid);
/* `registers` is the mask of those that each hit reports. */
bool perf_prepare_probes(Perf *perf, uint64_t registers, GError **error);
/* Probes instructions of one file. They report nothing until the hand-over. */
bool perf_add_probes(Perf *perf, int file_fd, Probe *probes, size_t n, GError **error);

/* Follows a thread and all that it starts, as the plan says; or with -1, the forks and exits of every
 * process. */
bool perf_add_thread(Perf *perf, pid_t tid, bool from_exec, GError **error);

/* Passes the plan and the descriptors to the session, and switches the probes on. */
Reply *perf_hand_over(Perf *perf, Connection *connection, const char *session, GError **error);
