subdir('bench')
subdir('unit')
if has_fuzzers
  subdir('fuzz')
endif
