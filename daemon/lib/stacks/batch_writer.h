/*
 * Names raw stacks and sends them to the daemon as StackBatch messages (proto/kernel.proto). It does both on
 * a thread of its own, so that a slow disk, debuginfod or the daemon never keeps the caller from the kernel's
 * buffers.
 */
#pragma once

#include "daemon/lib/symbols/raw_stack.h"
#include "proto/kernel.pb-c.h"

typedef struct BatchWriter BatchWriter;

/* The socket stays the caller's. */
BatchWriter *batch_writer_new(int socket);
/* Submits what is left, and waits until all has been sent. */
void batch_writer_free(BatchWriter *writer);

/* Whoever makes the raw stacks uses these leftovers, which go along with each batch. */
Leftovers *batch_writer_leftovers(BatchWriter *writer);
/* Copies the event, and the stack unless that is NULL. Where too much waits already, the event counts as
 * lost. */
void batch_writer_add(BatchWriter *writer, const Pb__StackEvent *event, const RawStack *stack);
/* Passes on what has been added, with the promise that no event before `until_ns` will follow. */
void batch_writer_submit(BatchWriter *writer, int64_t until_ns, bool is_answer);
