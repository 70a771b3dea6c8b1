/* Turns the loops that `ticks set` and `ticks reset` mean into the overrides that the daemon keeps. */
#pragma once

#include "ctl/remote/connection.h"
#include "daemon/lib/analysis/ticks.h"
#include "daemon/lib/config/session_spec.h"

typedef enum ChosenBy {
    CHOSEN_BY_NAME,
    CHOSEN_BY_INDEX,
    CHOSEN_BY_TID,
} ChosenBy;

typedef struct TickTarget {
    const char *word;       /* the THREAD operand, or NULL */
    const GPtrArray *loops; /* the TickLoops that it stands for; empty if none were looked for */
    ChosenBy chosen_by;
    const SessionSpec *processes;
} TickTarget;

/* Fetches the caller's overrides, or everyone's for an administrator. */
Reply *tick_settings_fetch(GError **error);
bool tick_settings_hold(const Reply *settings, TickTarget target);

/* Both return the overrides that they changed, which borrow their texts from the arguments. */
GPtrArray *tick_settings_set(TickTarget target, const TickOverride *values, GError **error);
GPtrArray *tick_settings_reset(const Reply *settings, TickTarget target, GError **error);
