/* Snapshots and triggers as tracedctl prints them. */
#pragma once

#include "ctl/cli/json.h"
#include "proto/control.pb-c.h"

/* Local time, to the second. */
char *wall_time_text(int64_t wall_ns);

/* NAME@N, with the USER: of `session` if it was named so. */
char *snapshot_source(const Pb__Snapshot *snapshot, const char *session);
/* These add keys to an object that is open. */
void snapshot_put_json(Json *json, const Pb__Snapshot *snapshot, const char *session);
void flight_put_json(Json *json, const Pb__SessionStatus *status);

/* On standard error: what `record` or `attach` caught. */
void flight_say_outcome(const Pb__SessionStatus *status);
/* Warns of the rules that name nothing, after giving a session that has just begun a moment to see names. */
void flight_say_unseen_names(const char *session, const Pb__SessionStatus *status);
