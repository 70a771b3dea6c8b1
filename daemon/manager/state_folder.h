/* The state folder holds each session's capture and its definition, so that both outlast the daemon. */
#pragma once

#include "daemon/session/session.h"

#define STOPPED_BY_REBOOT "the machine was restarted"

/* Creates it, locks it against a second daemon, and lists the sessions that it holds. */
bool state_folder_load(Daemon *daemon, GError **error);
/* Gives a new session its path, tables and output. */
bool state_folder_add(Session *session, GError **error);
/* Takes the path and the contents. With none, it removes the file. */
void state_folder_write(Worker *worker, char *path, GBytes *contents);
/* These write on the disk worker. */
void state_folder_save(Session *session);
void state_folder_remove(Session *session);
