sources = files(
  'import.c',
  'input.c',
  'numbers.c',
  'thread_table.c',
  'chrome/chrome.c',
  'chrome/events.c',
  'chrome/items.c',
  'chrome/links.c',
  'chrome/metadata.c',
  'chrome/own.c',
  'chrome/parser.c',
  'chrome/reader.c',
  'chrome/repair_text.c',
  'chrome/usd.c',
  'writer/add.c',
  'writer/finish.c',
  'writer/nest.c',
  'writer/pair.c',
)
needs = [lib_json]
lib_import = declare_dependency(link_with: static_library('import', sources, dependencies: needs), dependencies: needs)
