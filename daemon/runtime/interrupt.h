/* Frees a thread that is blocked writing to a peer's descriptor. */
#pragma once

#include <pthread.h>

/* The thread that will write calls this first. */
void interrupt_allow(void);
/* Makes the write in progress, and every later one, fail. The descriptor stays the thread's to close. */
void interrupt_writer(pthread_t thread, int fd);
