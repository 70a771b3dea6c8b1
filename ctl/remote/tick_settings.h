/* `ticks set` and `ticks reset`: from the loops that the user means to the overrides that the daemon keeps.
 */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/remote/connection.h"
#include "daemon/lib/analysis/tick_override.h"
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

/* The caller's, or everyone's for an administrator. */
Reply *tick_settings_fetch(GError **error);
void tick_settings_print(const Reply *settings, bool after_blank_line);
/* Adds the key "settings". */
void tick_settings_put_json(Json *json, TickOverride *const *overrides, size_t n);
bool tick_settings_hold(const Reply *settings, TickTarget target);

/* Both say what they changed. */
bool tick_settings_set(TickTarget target, const TickOverride *values, bool as_json, GError **error);
bool tick_settings_reset(const Reply *settings, TickTarget target, bool as_json, GError **error);
