/*
 * Closing a descriptor can take as long as its sender likes: a socket may linger, or hold one that does in
 * its queue. So descriptors that came from a peer are closed on a thread of their own, which cuts lingering
 * short.
 */
#pragma once

#include "ipc/message.h"

void closer_open(void);
/* Waits for the descriptors that it was given. */
void closer_close(void);

/* From any thread. Ignores -1. */
void close_later(int fd);
/* All that were not taken by setting them to -1. */
void descriptors_close_later(Descriptors *descriptors);
