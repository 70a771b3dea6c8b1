/* Opens perf events with the caller's rights, and lists each in a plan. */
#pragma once

#include <sys/types.h>

#include "ctl/connection.h"
#include "ctl/kernel/plan.h"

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

/* Makes a buffer on each CPU. `cgroup_fd` is -1, or stays the caller's and confines what the probes report.
 */
bool perf_prepare(Perf *perf, bool for_probes, int cgroup_fd, GError **error);
/* Probes an instruction on each CPU, still switched off. With `ret_unfit` set, the instruction was at fault.
 */
bool perf_add_probe(Perf *perf, uint32_t point, int file_fd, uint64_t offset, uint64_t registers,
                    bool *ret_unfit, GError **error);
/* Follows a thread and all that it starts, as the plan says; or with -1, the forks and exits of every
 * process. */
bool perf_add_thread(Perf *perf, pid_t tid, bool from_exec, GError **error);

/* Passes the plan and the descriptors to the session, and switches the probes on. */
Reply *perf_hand_over(Perf *perf, Connection *connection, const char *session, GError **error);
