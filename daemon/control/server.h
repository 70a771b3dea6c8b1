/* The socket. A connection's first packet shows whether it is a traced process's hello or a controller. */
#pragma once

#include "daemon/client/client.h"
#include "ipc/message.h"
#include "proto/control.pb-c.h"

typedef struct Connection Connection;

/* One request, from its arrival to its reply. */
typedef struct Call {
    Daemon *daemon;
    Connection *connection;
    Peer peer;
    Pb__Request *request;
    Descriptors descriptors;
    Session *session;     /* a reference, once the request has named one */
    Callback *on_hang_up; /* lets long work end early; the call must still be answered */
    void *hang_up_context;
} Call;

/* With `fd` at -1, binds the socket of the settings. */
Server *server_new(Daemon *daemon, int fd, GError **error);
/* Hangs up on everyone. */
void server_free(Server *server);
/* Takes in the hellos that have been sent by now. */
void server_take_hellos(Server *server);

/* Each frees the call. `fd` goes with the reply unless it is -1, and stays the caller's. */
void call_reply(Call *call, const Pb__Reply *reply, int fd);
void call_succeed(Call *call);
void call_fail(Call *call, const GError *error);

/* False once the caller has hung up. */
bool call_is_awaited(const Call *call);
/* Takes a descriptor of the request, or fails for the lack of it. */
int call_take_descriptor(Call *call, size_t position, GError **error);
/* The session will be deleted when the caller hangs up; if it has already, that is now. */
void call_tie_session(Call *call, Session *session);
