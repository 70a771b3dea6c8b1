/*
 * Pushes the request that fired each snapshot of a session, in order, as the snapshots come.
 *
 * The daemon's stored snapshots are the queue, so an outage takes no memory here. A small file for each
 * session and receiver notes the last snapshot that the receiver answered for, and a restart goes on after
 * it.
 */
#pragma once

#include "ctl/remote/otlp/sender.h"
#include "daemon/lib/spans/query.h"

/* Returns false for any source but a session with --keep or a trigger, or one that was deleted. */
bool source_takes_snapshots(const char *source);
/* Runs until the session has stopped, a signal comes, or the receiver refuses for good. */
bool otlp_follow(const char *session, const Query *query, OtlpSender *sender, GError **error);
