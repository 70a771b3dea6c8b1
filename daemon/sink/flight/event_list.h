/*
 * An event list holds a few events that have outlasted their chunk, each with its own copy of its text.
 * Unlike a chunk, it needs no writer and imposes no order. The store's memfd holds such lists across an
 * upgrade of the daemon, so their layout is fixed.
 */
#pragma once

#include "daemon/lib/capture/event.h"

typedef struct EventListReader {
    const uint8_t *at, *end;
} EventListReader;

/* The event's track and stack are left out. */
void event_list_add(GByteArray *list, const Event *event);
/* `list` may be NULL. */
EventListReader event_list_read(GBytes *list);
/* Returns false at the end. The bytes of a value lie in the list. */
bool event_list_next(EventListReader *reader, Event *ret);
