/* Applies --category and --filter. Sessions, exports and reports share it, so the options mean the same in
 * all. */
#pragma once

#include "daemon/lib/base/error.h"
#include "daemon/lib/capture/tables.h"

typedef struct Filter Filter;

/*
 * `categories` holds comma-separated lists of globs; a leading '-' excludes. `patterns` holds regular
 * expressions, of which one must match the whole name. Either may be NULL.
 */
Filter *filter_new(const GPtrArray *categories, const GPtrArray *patterns, GError **error);
void filter_free(Filter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Filter, filter_free)

bool filter_keeps_all(const Filter *filter);
/* Argument keys and triggers are always kept: an argument goes where its span goes. */
bool filter_keeps(const Filter *filter, const Site *site);
bool filter_keeps_category(const Filter *filter, const char *category);
