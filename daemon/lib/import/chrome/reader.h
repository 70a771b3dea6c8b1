/*
 * Feeds a plain or gzipped file to the parser. yajl gives up at the first fault, so within the list of events
 * this mends or skips the faulty piece and restarts it.
 */
#pragma once

#include "daemon/lib/import/chrome/parser.h"
#include "daemon/lib/import/importer.h"

/* Fails if the file cannot be read or has no list of events. */
bool read_trace(ImportInput *input, ImportWriter *writer, EventHandler *handler, GError **error);
