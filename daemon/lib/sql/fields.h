/* Joins the columns in columns.c to the code in cells.c that fills them. */
#pragma once

#include "daemon/lib/sql/schema.h"

/* X(the WaitReason's suffix, its name in columns and cells) */
#define FOR_EACH_WAIT_REASON(X)                                                                              \
    X(UNKNOWN, "unknown")                                                                                    \
    X(CPU, "cpu")                                                                                            \
    X(THROTTLED, "throttled")                                                                                \
    X(LOCK, "lock")                                                                                          \
    X(CONDITION, "condition")                                                                                \
    X(PIPE, "pipe")                                                                                          \
    X(SOCKET, "socket")                                                                                      \
    X(POLL, "poll")                                                                                          \
    X(DISK, "disk")                                                                                          \
    X(SYNC, "sync")                                                                                          \
    X(MINOR_FAULT, "minor_fault")                                                                            \
    X(MAJOR_FAULT, "major_fault") X(SLEEP, "sleep") X(CHILD, "child") X(GIL, "gil") X(DEVICE, "device")

typedef enum SqlField {
    FIELD_NONE,
    /* These follow from a key. */
    FIELD_CAPTURE_ID,
    FIELD_HOST,
    FIELD_BOOT_ID,
    FIELD_META,
    FIELD_UNIT,
    FIELD_PID,
    FIELD_PROCESS,
    FIELD_COMMAND,
    FIELD_TID,
    FIELD_THREAD,
    FIELD_NAME,
    FIELD_CATEGORY,
    FIELD_FILE,
    FIELD_LINE,
    FIELD_DEPTH,
    FIELD_KEY,
    FIELD_REASON,
    /* The subject of these is a Value. */
    FIELD_TEXT,
    FIELD_INTEGER,
    FIELD_REAL,
    /* The subject of these is a ThreadWait. */
    FIELD_SYSTEM_CALL,
    FIELD_OBJECT,
    FIELD_HOLDER,
    FIELD_WAIT_STACK,
    /* The subject of these is a StackSample. */
    FIELD_SAMPLE_STACK,
    /* The subject of these is a Span. */
    FIELD_ARGS,
    FIELD_ERROR,
    FIELD_TRACE_ID,
    FIELD_TRACK,
    FIELD_TASK_ID,
    FIELD_SUSPENDED,
    FIELD_READY,
    FIELD_RUNNING,
    FIELD_PREEMPTED,
    FIELD_BLOCKED,
    FIELD_WAITED, /* Add a WaitReason to this. */
} SqlField;
