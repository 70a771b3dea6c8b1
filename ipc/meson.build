ipc = declare_dependency(
  link_with: static_library('ipc', 'message.c', include_directories: root_include),
  include_directories: root_include)
