/*
 * Serves one file, once, from loopback to one origin. This is a module of its own, because its library takes
 * milliseconds to load.
 */
#pragma once

#include <stdint.h>

typedef struct Delivery {
    char *origin;
    char *path; /* It must be hard to guess, since other users of the machine can reach the port. */
    int fd;
    uint64_t size;
    int64_t timeout_us; /* for the browser to come */
} Delivery;

typedef void ListeningHandler(const Delivery *delivery, unsigned port, const void *context);

/* Returns 0 once the file has been fetched, or else an error number, such as ETIMEDOUT. Port 0 takes a free
 * one. */
typedef int WebServer(const Delivery *delivery, uint16_t port, ListeningHandler *on_listening,
                      const void *context);
WebServer web_server;
