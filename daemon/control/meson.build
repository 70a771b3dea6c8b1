daemon_sources += files(
  'control.c',
  'export.c',
  'export_process.c',
  'flight.c',
  'kernel.c',
  'request.c',
  'server.c',
  'session_verbs.c',
  'side_socket.c',
  'start.c',
  'status.c',
  'ticks.c',
)
