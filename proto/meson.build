protoc = find_program('protoc-c')
proto_sources = []
proto_headers = []
foreach name : ['capture.proto', 'control.proto', 'file.proto', 'kernel.proto', 'otlp.proto',
                'perfetto.proto', 'pprof.proto']
  generated = custom_target(name, input: name, output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
                            command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'])
  proto_sources += generated
  proto_headers += generated[1]
endforeach

proto = declare_dependency(link_with: static_library('proto', proto_sources, dependencies: protobuf_c),
                           sources: proto_headers, dependencies: protobuf_c)
