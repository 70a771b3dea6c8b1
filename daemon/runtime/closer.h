/*
 * Closing a descriptor can take as long as its sender likes: a socket may linger, and a file's server may
 * never answer. So each user's descriptors are closed on a thread of that user's, which cuts lingering short.
 */
#pragma once

#include "ipc/message.h"

/* The sender of what the daemon opened itself. */
#define NO_SENDER ((uid_t)-1)

/* Any thread may call these. They ignore -1. */
void close_passed(uid_t sender, int fd);
void close_later(int fd); /* for NO_SENDER */
/* Closes the descriptors that nobody has taken by setting them to -1. */
void descriptors_close_passed(uid_t sender, Descriptors *descriptors);

/* How many of a user's descriptors are waiting to be closed. */
size_t closer_backlog(uid_t sender);
/* Waits until every descriptor has been closed. */
void closer_finish(void);
