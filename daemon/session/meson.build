daemon_sources += files(
  'channel.c',
  'identity.c',
  'resume_points.c',
  'session.c',
  'sink.c',
)
