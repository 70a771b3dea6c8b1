/*
 * Finds who is to blame for the time of each cause.
 *
 *     ../instants.c  samples the time of the slow and the typical cohort, as instants
 *     history.c      walks the capture, and keeps what each thread did at those instants
 *     wait_chain.c   follows each instant from a waiting thread to its waker, and so on
 *     chain_set.c    finds what the slow instants have in common, beyond what the typical ones have
 *     story.c        sums up each such part of a cause as a chain of links
 *
 * Nothing here knows a kind of lock or a program. A cause whose time has several reasons becomes several
 * causes.
 */
#pragma once

#include "daemon/lib/analysis/explain/instants.h"

/* Replaces the explanation's causes with at most `max_causes` that have chains, and updates its worst
 * instances. */
bool culprits_find(Capture *capture, const Instants *instants, size_t max_causes, Explanation *explanation,
                   GError **error);
