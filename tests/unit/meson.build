# Each test_*.c is one cmocka program, run from the top of the source tree.
cmocka = dependency('cmocka', required: false)
traceevent = dependency('libtraceevent', include_type: 'system', required: false) # an oracle
if cmocka.found() and traceevent.found()
  found = run_command('find', '.', '-name', 'test_*.c', check: true)
  foreach source : found.stdout().split()
    name = import('fs').stem(source)
    unit = executable(
      name,
      source,
      include_directories: headers,
      link_with: engine,
      dependencies: [libraries, cmocka, traceevent],
      build_by_default: false,
    )
    test(name, unit, workdir: meson.project_source_root(), timeout: 180)
  endforeach
endif
