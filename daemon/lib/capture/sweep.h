/*
 * Lets a recorder that runs for ever forget the sites, frames, stacks and mappings that it no longer uses.
 * Their ids then go to later rows.
 *
 * This is mark and sweep. After sweep_begin(), the caller marks every id that it still holds: those in its
 * chunks, in its maps from a client's sites, and in any other state. It may spread that work over many turns
 * of its loop. A row that is interned meanwhile marks itself, but an id that comes from a cache does not, so
 * the caller marks its caches and the chunks that arrived meanwhile just before sweep_finish().
 */
#pragma once

#include "daemon/lib/capture/chunk.h"
#include "daemon/lib/capture/tables.h"

void sweep_begin(Tables *tables);
/* These do nothing outside a sweep. A stack keeps its parents, frames, mappings and functions. */
void sweep_mark_site(Tables *tables, uint32_t site);
void sweep_mark_stack(Tables *tables, uint32_t stack);
void sweep_mark_chunk(Tables *tables, const ChunkInfo *info, const uint8_t *data, size_t size);
/*
 * Forgets the unmarked rows, and returns how many they were. A counter base goes with its process or with the
 * last site of its name. The sites of notices stay, and tables_name_id() of a site that stays does not
 * change.
 */
size_t sweep_finish(Tables *tables);

/* Keeps only the latest `n_kept` clock pairings, and as many notices of each kind. Returns whether it removed
 * any. */
bool sweep_old_notices(Tables *tables, unsigned n_kept);
