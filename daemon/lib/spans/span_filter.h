/*
 * A sink that passes on to another only what a selection keeps, clipped to its times. The children of a span
 * that is dropped go to its nearest kept ancestor.
 *
 * Whether a span is long enough, or reaches into the range, is not known at its begin. Its begin and whatever
 * follows on its thread then wait in a backlog until it has lasted long enough or has ended too soon.
 */
#pragma once

#include "daemon/lib/spans/selection.h"

typedef struct Sieve Sieve;

Sieve *sieve_new(const Selection *selection, const Tables *tables, SpanSink *output);
void sieve_free(Sieve *sieve);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sieve, sieve_free)

SpanSink *sieve_input(Sieve *sieve);
/* Call it after the input's last span has ended. */
void sieve_finish(Sieve *sieve);
