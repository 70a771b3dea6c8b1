/* One reading of a client's rings, and the bounds that keep what they hold from taking the daemon's time. */
#pragma once

#include "daemon/daemon.h"

typedef struct Turn {
    void (*give_way)(Client *client); /* lets the others be read; NULL if the turn ends with its slice */
    int64_t slice_end_ns;
    int64_t cpu_mark_ns,
        cpu_used_ns; /* counted only once a slice has passed, since reading it is a system call */
    uint64_t n_bytes;
    bool is_over;
} Turn;

void turn_begin(Client *client, void (*give_way)(Client *client));
/* Call between blocks. Returns false if reading must stop, for now or for a fault. */
bool turn_count_block(Client *client, size_t size);
/* Call after a record that may have cost far more than its size. Notes a fault if the turn has gone on too
 * long. */
void turn_check_cost(Client *client);
