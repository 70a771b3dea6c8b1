/*
 * Answers scrapes over HTTP, without ever waiting for a client. This is a module, because its library takes
 * milliseconds to load.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Returns the page, which the server releases once it is sent. */
typedef GBytes *ScrapeHandler(void *context, bool wants_openmetrics);

typedef struct Scrapes Scrapes;

typedef struct ScrapeServer {
    /* Takes ownership of the listening socket. Returns NULL on a failure. */
    Scrapes *(*open)(int listener, ScrapeHandler *handler, void *context);
    /* Call `run` when this descriptor is readable, or else after `timeout_ms`, which is -1 for no limit. */
    int (*descriptor)(Scrapes *scrapes, int *ret_timeout_ms);
    void (*run)(Scrapes *scrapes);
    void (*close)(Scrapes *scrapes);
} ScrapeServer;

extern const ScrapeServer scrape_server;
