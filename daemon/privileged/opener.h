/*
 * The opener is a short-lived child that opens one set of kernel events and passes them to the daemon.
 * Setting probes means parsing the targets' files, which their users control. So the helper itself never does
 * that, and the opener first gives up every right that the session's options do not need. It leaves a sampler
 * behind, with fewer.
 */
#pragma once

#include "daemon/lib/config/session_spec.h"

/* Follows the processes (pid_t) and their descendants. Returns the child's pid, or -1. It exits with 0 on
 * success. */
pid_t opener_start(const char *session, const KernelSpec *spec, const GArray *pids);
