/* The daemon's log: structured entries in the journal under systemd, else lines on standard error. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>
#include <syslog.h>

/* Entries less urgent than `max_priority` are dropped. */
void log_open(int max_priority);
void log_close(void);

/* `fields` is NULL, or a NULL-terminated list of "NAME=value" for the journal. Never blocks the caller. */
void log_entry(int priority, const char *const *fields, const char *format, ...) G_GNUC_PRINTF(3, 4);
#define log_line(priority, ...) log_entry(priority, NULL, __VA_ARGS__)
/*
 * Logs what a user has asked to be logged, whatever its priority. The text is printable, and may have many
 * lines.
 */
void log_report(int priority, const char *const *fields, const char *message);

/*
 * Logs something that a peer can cause at will. Each user gets one line in ten seconds, with a count of
 * the rest.
 */
void log_peer(uid_t uid, pid_t pid, const char *format, ...) G_GNUC_PRINTF(3, 4);
