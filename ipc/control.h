/* The framing of the control protocol, whose messages are in proto/control.proto. */
#pragma once

#define CONTROL_MAGIC "tctl"
#define CONTROL_MAGIC_SIZE 4
#define CONTROL_VERSION 1
#define CONTROL_MAX_PACKET 65536
