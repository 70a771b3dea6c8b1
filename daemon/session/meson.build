daemon_sources += files(
  'resume_points.c',
  'session.c',
  'session_output.c',
)
