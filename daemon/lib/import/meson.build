sources = files(
  'import.c',
  'chrome/chrome.c',
  'chrome/events.c',
  'chrome/items.c',
  'chrome/links.c',
  'chrome/metadata.c',
  'chrome/numbers.c',
  'chrome/own.c',
  'chrome/parser.c',
  'chrome/reader.c',
  'chrome/repair_text.c',
  'chrome/repairs.c',
  'chrome/replay.c',
  'chrome/thread_table.c',
  'chrome/usd.c',
)
needs = [lib_json]
lib_import = declare_dependency(link_with: static_library('import', sources, dependencies: needs), dependencies: needs)
