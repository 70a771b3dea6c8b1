/* The checks of `tracedctl doctor`. To add a check, declare it here and list it in ctl/verb/doctor.c. */
#pragma once

#include "ctl/doctor/checkup.h"

void check_socket(Checkup *checkup);
void check_permissions(Checkup *checkup);
void check_versions(Checkup *checkup);
void check_limits(Checkup *checkup);
void check_sessions(Checkup *checkup);
void check_io_uring(Checkup *checkup);
void check_perf(Checkup *checkup);
void check_clock(Checkup *checkup);
void check_process(Checkup *checkup);
