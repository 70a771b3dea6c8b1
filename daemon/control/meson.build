daemon_sources += files(
  'control.c',
  'export.c',
  'export_process.c',
  'flight.c',
  'kernel.c',
  'server.c',
  'start.c',
  'status.c',
)
