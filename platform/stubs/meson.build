platform_sources += files('common.c', 'waiting.c')
