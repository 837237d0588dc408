subdir('bench')
subdir('guests')
subdir('unit')
if has_fuzzers
  subdir('fuzz')
endif
