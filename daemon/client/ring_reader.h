/*
 * The reading side of a ring. The client can rewrite a ring at any moment, so each block is copied before its
 * records are checked and handed to the subscribers. Only the scheduler calls these functions.
 */
#pragma once

#include "daemon/client/client.h"

/* Notes how far the thread has written. ring_drain() stops there, however much is written later. */
void ring_load_head(Ring *ring);
/* Returns whether there are records or a loss to read, up to the loaded head. */
bool ring_has_news(const Ring *ring);
/*
 * Reads until the loaded head, `max_blocks` or the end of the calling thread's turn. `ret_n_bytes` gets
 * the bytes read, or 1 if there was only a loss to report. Several threads may each read a ring at once.
 */
Fault ring_drain(Ring *ring, size_t max_blocks, size_t *ret_n_bytes);
/* Reports the events of threads that could get no ring. Returns whether there were any. */
bool rings_read_ringless_loss(Client *client);
/* Reports the last name of a dead writer, and the spans that were open if it died in a gap. */
void ring_read_final_state(Ring *ring);
