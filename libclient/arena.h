/* The client's side of the arena. Every function needs the state's lock, or a process with one thread. */
#pragma once

#include "libclient/state.h"

#pragma GCC visibility push(hidden)

/* Whether the arena exists and its descriptor is still ours to send. */
bool arena_has_descriptor(void);
/* Makes a new arena that takes over the control page and the names. Returns its descriptor, or -errno. */
int arena_create(void);
/* Keeps the descriptor that arena_create() returned, out of the program's way. */
void arena_keep_descriptor(int fd);
/* Closes the descriptor, so that the next hello has to make a new arena. */
void arena_close_descriptor(void);
/* Cuts and maps the next `size` bytes, and tells their unit. NULL sets errno. */
void *arena_allocate(size_t size, uint32_t *ret_unit);
/* In a forked child: lets go of the parent's control page and descriptor. */
void arena_detach(void);

#pragma GCC visibility pop
