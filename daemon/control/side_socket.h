/*
 * The daemon's second socket, which has an abstract address and takes only hellos. A process reaches it when
 * the main socket's path is out of its reach, and reports here when the main socket's queue is full. Such a
 * report holds no descriptor, so this queue can be long. docs/ring.md has the protocol.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#define SIDE_BACKLOG 4096

typedef struct SideSocket {
    int fd;              /* -1 if the address could not be had */
    bool is_public;      /* anybody may open the main socket */
    GHashTable *waiting; /* the pids that found the main queue full, and have sent no hello since */
} SideSocket;

void side_socket_open(SideSocket *side, int main_fd);
void side_socket_close(SideSocket *side);
bool side_socket_accepted(const SideSocket *side, int connection_fd);
/* An abstract address has no permissions, so this applies those of the main socket's path. */
bool side_socket_admits(const SideSocket *side, uid_t uid);

void side_socket_note_waiting(SideSocket *side, pid_t pid);
void side_socket_note_arrival(SideSocket *side, pid_t pid);
/* Returns the waiting pids that have ended. Their hellos, if they sent any, are in the main queue by now. */
GArray *side_socket_find_ended(const SideSocket *side);
/* Forgets those pids, and returns how many of them never arrived. */
unsigned side_socket_count_missing(SideSocket *side, const GArray *ended);
