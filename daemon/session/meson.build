daemon_sources += files(
  'channel.c',
  'counter_state.c',
  'identity.c',
  'resume_points.c',
  'session.c',
  'sink.c',
)
