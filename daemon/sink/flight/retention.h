/*
 * Decides which snapshot gives way when a session's are at --max-snapshots or --max-snapshot-space. A burst
 * must not erase the snapshots before it, and frequent small outliers must not keep out a crash or a far
 * worse one.
 *
 * Each snapshot has a cause, which is its rule and for a crash also the program and the signal, and a
 * severity, which says how many times its limit the outlier was. A mark and a manual snapshot have severity
 * 0.
 */
#pragma once

#include <math.h>

#include "daemon/sink/flight/snapshot_set.h"

#define SEVERITY_OF_CRASH INFINITY

/* Returns whether the first severity is at least twice the second, and both are known. */
bool is_far_worse(double severity, double other);
/*
 * Returns the snapshot of the list, oldest first, that should make room for the new one. Returns NULL if the
 * new one has no claim to the room, which is never so for a crash or a manual snapshot unless the list is
 * empty.
 */
const Snapshot *retention_choose(const GPtrArray *snapshots, const Snapshot *added);
