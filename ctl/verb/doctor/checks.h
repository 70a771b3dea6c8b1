/* The checks of `tracedctl doctor`. To add one, declare it here and list it in ctl/verb/doctor/doctor.c. */
#pragma once

#include "ctl/remote/connection.h"

typedef enum Health {
    HEALTH_OK,
    HEALTH_WARNING, /* tracing works, with a limit worth knowing */
    HEALTH_PROBLEM, /* something will not be recorded; the exit status is 1 */
} Health;

typedef struct Checkup {
    pid_t pid;        /* to examine, or 0 */
    Reply *info;      /* from check_socket() on; NULL if no daemon answered */
    Reply *processes; /* likewise */
    GPtrArray *findings;
} Checkup;

/* `topic` is one word, and a permanent key of the JSON. Anything but HEALTH_OK is followed by an advise(). */
void find(Checkup *checkup, const char *topic, Health health, const char *format, ...) G_GNUC_PRINTF(4, 5);
/* Says what to do about the last finding. */
void advise(Checkup *checkup, const char *format, ...) G_GNUC_PRINTF(2, 3);

void check_socket(Checkup *checkup);
void check_permissions(Checkup *checkup);
void check_versions(Checkup *checkup);
void check_limits(Checkup *checkup);
void check_io_uring(Checkup *checkup);
void check_perf(Checkup *checkup);
void check_clock(Checkup *checkup);
void check_process(Checkup *checkup);
