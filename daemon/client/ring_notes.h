/* The notes that carry events and text. ring_reader.c reads those that steer the reading itself. */
#pragma once

#include "daemon/client/client.h"

/* `payload` is the daemon's own copy. A note of an unknown kind is skipped. */
Fault ring_read_note(Ring *ring, uint32_t note, const uint64_t *payload, size_t n_words);
