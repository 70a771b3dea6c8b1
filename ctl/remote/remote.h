/* Sessions and snapshots as sources: the daemon's side of reading and exporting. */
#pragma once

#include "daemon/lib/capture/capture.h"

/* `source` is NAME, USER:NAME, NAME@N or NAME@last. */
Capture *remote_open(const char *source, GError **error);
/* Returns the names (char *) of the caller's sessions that hold something of a unit. Finding none is an
 * error. */
GPtrArray *remote_sessions_of_unit(const char *unit, GError **error);
/* A source with samples is better exported here, where the files that name its frames can be read. */
bool remote_has_samples(const char *source);
/* Has the daemon write the export. The options are "name=value" pairs of query_options and export_options. */
bool remote_export(const char *source, const GPtrArray *query, const GPtrArray *options, int fd,
                   GPtrArray *warnings, GError **error);
