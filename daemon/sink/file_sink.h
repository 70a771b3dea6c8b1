/* The file sink is the storage of a session without --keep. It writes every chunk to a .traced file. */
#pragma once

#include "daemon/lib/capture/file_writer.h"
#include "daemon/session/channel.h"

/* Creates a file in the state folder, which counts against the owner's --max-stored. */
bool file_sink_create(Channel *channel, const char *path, GError **error);
/* Writes to a file that tracedctl passed. Takes ownership of the descriptor. */
bool file_sink_open(Channel *channel, int fd, GError **error);
/* Goes on with a file in the state folder. Takes ownership of the descriptor and of its writer. */
bool file_sink_resume(Channel *channel, int fd, FileWriter *writer, GError **error);
