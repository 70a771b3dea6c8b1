/*
 * Feeds a plain or gzipped file to the parser. yajl gives up at the first fault, so within the list of events
 * this mends or skips the faulty piece and restarts it.
 */
#pragma once

#include "daemon/lib/import/chrome/parser.h"
#include "daemon/lib/import/chrome/repairs.h"

/* Fails if the file cannot be read or has no list of events. */
bool read_trace(int fd, const char *label, EventHandler *handler, Repairs *repairs, GError **error);
