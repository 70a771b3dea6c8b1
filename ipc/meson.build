ipc = declare_dependency(
  link_with: static_library('ipc', 'layout.c', 'message.c', include_directories: root_include),
  include_directories: root_include)
