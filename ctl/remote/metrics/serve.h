/* Serves a source's metrics. One thread reads the live stream and answers scrapes in turn, so nothing is
 * locked. */
#pragma once

#include "ctl/remote/metrics/source.h"

/* Takes PORT, HOST:PORT or [IPV6]:PORT, and returns a listening socket or -1. A bare port is on loopback. */
int listen_on(const char *address, GError **error);
/* Takes ownership of the socket, and runs until a signal comes. */
bool metrics_serve(MetricsSource *source, int listener, GError **error);
