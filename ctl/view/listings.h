/* What the daemon holds, as text or JSON: sessions, processes, triggers and snapshots. */
#pragma once

#include <stdbool.h>

#include "proto/control.pb-c.h"

const char *session_state_name(const Pb__SessionStatus *status);

void print_sessions(const Pb__Reply *reply, bool as_json);
void print_processes(const Pb__Reply *reply, bool as_json);
void print_status(const Pb__SessionStatus *status, bool as_json);
void print_triggers(const Pb__SessionStatus *status, bool as_json);
/* `session` is the name as the user typed it, or NULL for the snapshots of all sessions. */
void print_snapshots(const Pb__Reply *reply, const char *session, bool as_json);
/* As text, this is the snapshot's name alone, for a script to pass on. */
void print_snapshot(const Pb__Snapshot *snapshot, const char *session, bool as_json);
