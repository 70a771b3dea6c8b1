/* Sessions and their processes as tracedctl prints them. */
#pragma once

#include "ctl/cli/json.h"
#include "daemon/lib/config/session_spec.h"
#include "proto/control.pb-c.h"

char *user_name(uid_t uid);
/* NAME for the caller's own, else USER:NAME. */
char *session_full_name(const Pb__SessionStatus *status);
const char *session_state_name(const Pb__SessionStatus *status);
/* Its options as they would be typed. */
char *session_options_text(const Pb__SessionStatus *status);

/* These add keys to an object that is open. */
void session_put_json(Json *json, const Pb__SessionStatus *status);
void processes_put_json(Json *json, Pb__ProcessStatus **processes, size_t n);
/* Both sort the list by pid. */
void processes_print(Pb__ProcessStatus **processes, size_t n);

/* After a start that found no process: says so if the units that it names may be out of the caller's reach.
 */
void session_say_if_restricted(const Pb__SessionStatus *status, const SessionSpec *spec);
/* On standard error: what was kept and lost, and what to do about a loss. `where` may be NULL. */
void session_say_outcome(const Pb__SessionStatus *status, const char *where);
/* `if_no_process` is the likely cause when no process came at all. */
void session_say_why_empty(const Pb__SessionStatus *status, const SessionSpec *spec,
                           const char *if_no_process);
