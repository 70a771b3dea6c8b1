/*
 * A session's kernel sources: probes, context switches and stack samples. tracedctl opens the perf
 * descriptors and passes them with a plan (proto/kernel.proto); the daemon turns their records into chunks.
 * Each of these functions is harmless on a session that has none.
 */
#pragma once

#include "daemon/control/control.h"

RequestHandler handle_kernel; /* intake.c */

/* Reads all that the kernel has written by now. */
void kernel_drain(Session *session);
/* The same, and hands the open chunks to the session. */
void kernel_flush(Session *session);
/* Flushes, and lets the descriptors go. */
void kernel_close(Session *session);
/* Call before the session's tables are replaced. */
void kernel_forget_rows(Session *session);
/* For a session that has been restored: its descriptors went with the daemon before. */
void kernel_note_restart(Session *session);

/* A process or thread that also writes to a ring has one row for both. These return the id to use, or 0. */
uint32_t kernel_share_process(const Member *member);
uint32_t kernel_share_thread(const Tap *tap);
/* A tap is done with this row. Returns whether kernel chunks may still come for it. */
bool kernel_keeps_thread(Session *session, uint32_t thread);
/* Sets the flags of the rows in use, by id. */
void kernel_mark_rows(const Session *session, bool *threads, bool *processes);
