/* Suggestions for a name that matched nothing. */
#pragma once

#include "daemon/lib/capture/tables.h"

/* Masks of site kinds. */
#define SITE_KIND_BIT(kind) (1u << PB__SITE__KIND__##kind)
#define SITE_KINDS_OF_SPANS                                                                                  \
    (SITE_KIND_BIT(SPAN) | SITE_KIND_BIT(TICK) | SITE_KIND_BIT(ASYNC) | SITE_KIND_BIT(FUNCTION) |            \
     SITE_KIND_BIT(CALL) | SITE_KIND_BIT(PROBE))

/*
 * The few of `names` (char *, repeats allowed) that are nearest to `wanted`, as in "'load', 'loader' or
 * 'lead'". Far ones are offered only where none is near, so the result is NULL only if there are no names.
 */
char *near_names(const char *wanted, const GPtrArray *names);
/* The same among the names of the sites whose kind is in the mask. */
char *near_site_names(const char *wanted, const Tables *tables, uint32_t kinds);
