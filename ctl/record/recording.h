/* The output of `record` and `attach`: which file, in which format, and what became of the one before. */
#pragma once

#include "ctl/cli/cli.h"
#include "ctl/cli/destination.h"
#include "daemon/lib/export/export.h"

typedef struct Recording {
    char *path;
    ExportOptions options;
    char *file_path; /* This is where `path` leads, or NULL for a pipe or a device. */
    Destination *destination;
    char *capture_path; /* A daemon writes to this directly. It is `path` itself, or a file to export from. */
    int capture_fd;
} Recording;

#define RECORDING_INIT                                                                                       \
    { .capture_fd = -1 }
/* These are -o and --format. */
extern const Option recording_options[];
void recording_clear(Recording *recording);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recording, recording_clear)

/* Fills in the defaults, and finds out now whether the file can be written. */
bool recording_prepare(Recording *recording, GError **error);
/* Returns how messages name the output. */
const char *recording_label(const Recording *recording);

/* Opens capture_fd. A .traced file is written in place, so that it opens whenever the writing ends. */
bool recording_open_capture(Recording *recording, GError **error);
/* Exports the capture, if another format was asked for. */
bool recording_finish_capture(Recording *recording, GError **error);

/* This replaces those two for a session of a shared daemon, which exports the session itself. */
bool recording_save_session(Recording *recording, const char *session, GError **error);
