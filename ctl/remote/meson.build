ctl_sources += files(
  'connection.c',
  'input.c',
  'live.c',
  'monitor.c',
  'private_daemon.c',
  'remote.c',
  'session.c',
  'tick_settings.c',
  'wait.c',
)
