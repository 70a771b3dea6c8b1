/* The daemon's hot loop, which turns a ring's records into chunk bytes. */
#pragma once

#include "daemon/source/ring/thread_recorder.h"

/* This is the Subscriber's operation `records`. */
void recorder_take_records(RingState *state, RecordCursor *cursor);
