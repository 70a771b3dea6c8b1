daemon_sources += files(
  'config.c',
  'entry.c',
  'flight_restart.c',
  'manager.c',
  'outputs.c',
  'session_match.c',
  'state_folder.c',
)
