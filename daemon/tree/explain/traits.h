/*
 * Finds the argument values, marks, threads and processes that set the slow picks apart. Each argument of
 * each span is a feature, and so are the thread and the process. evidence.h judges what chance could explain.
 */
#pragma once

#include "daemon/tree/explain/pick.h"

#define TRAITS_MAX_BYTES 200 /* longer text is compared by its start */

typedef struct Traits Traits;
typedef struct Feature Feature;
typedef struct Level Level;

/* One sighting of a feature, which is not yet known to belong to a pick. */
typedef struct Clue {
    Feature *feature;
    Level *level;  /* its value; NULL where the feature has too many */
    double number; /* NAN if it is none */
} Clue;

Traits *traits_new(const Tables *tables, uint32_t name, const GArray *picks);
void traits_free(Traits *traits);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Traits, traits_free)

/* An argument, or with no value a mark, in the span named `span`. Fails where there are too many features. */
bool traits_read(Traits *traits, uint32_t span, uint32_t site, const Value *value, Clue *ret);
/* All that one pick has must be added before anything of the next. */
void traits_add(Traits *traits, uint32_t pick, const Clue *clue);
void traits_add_thread(Traits *traits, uint32_t pick, uint32_t thread);

/* Appends what stands out, as Trait. */
void traits_find(const Traits *traits, GArray *found);
void trait_clear(void *trait);
