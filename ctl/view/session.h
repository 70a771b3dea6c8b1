/* What tracedctl says on standard error when a session starts and when it ends. */
#pragma once

#include "daemon/lib/config/session_spec.h"
#include "proto/control.pb-c.h"

void session_say_started(const Pb__SessionStatus *status, size_t n_processes, const Keep *keep);
/* Says what was kept and lost, and what to do about a loss. `where` may be NULL. */
void session_say_outcome(const Pb__SessionStatus *status, const char *where);
/* `if_no_process` is the likely cause when no process came at all. */
void session_say_why_empty(const Pb__SessionStatus *status, const SessionSpec *spec,
                           const char *if_no_process);
