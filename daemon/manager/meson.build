daemon_sources += files(
  'config.c',
  'flight_restart.c',
  'session_match.c',
  'state_folder.c',
)
