/*
 * A sink that gives one walk to several sinks, each of which has a `user` slot of its own in every span.
 * The branches must agree on `by_thread` and `async_only`. The walk stops as soon as any branch asks it to,
 * and it runs on several threads if all branches can fork.
 */
#pragma once

#include "daemon/lib/spans/span.h"

#define TEE_MAX_BRANCHES 4

typedef struct Tee {
    SpanSink sink;
    SpanSink *branches[TEE_MAX_BRANCHES];
    unsigned n_branches;
    union TeeSlots *spare; /* a list of slots that no open span uses */
} Tee;

/* The branches remain the caller's. */
Tee *tee_new(SpanSink *const *branches, unsigned n_branches);
void tee_free(Tee *tee);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tee, tee_free)
