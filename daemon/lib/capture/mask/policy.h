/*
 * What this process masks, and how much it has masked. Like the limits, the policy holds for the whole
 * process: it is set before any capture is opened, so no reader can forget to pass it on.
 */
#pragma once

#include "daemon/lib/base/option.h"

/* This stands in for each masked value. It needs no escaping in any format. */
#define MASK "[masked]"

typedef struct MaskPolicy {
    bool reveal;
    GPtrArray *redacted_keys; /* Globs (char *), or NULL. They hold under `reveal` too. */
    /* Set by a process that only reads captures. The collector stores its tables, so it keeps them whole. */
    bool masks_tables;
} MaskPolicy;

extern MaskPolicy mask_policy;
extern const Option mask_options[];

static inline bool mask_is_default(void) {
    return !mask_policy.reveal && !mask_policy.redacted_keys;
}

static inline bool mask_is_off(void) {
    return mask_policy.reveal && !mask_policy.redacted_keys;
}

/*
 * Counts a masked value, on any thread. Equal values count once, so the count does not depend on how often,
 * or in how many parts, a capture is read.
 */
void mask_count(const void *value, size_t size);
/* Returns a line that says how many values were masked, or NULL if none were. */
char *mask_summary(bool names_option);
/* Starts the count again, once the user has been told or the values will not be shown. */
void mask_forget(void);
