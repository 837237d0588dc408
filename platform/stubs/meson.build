platform_sources += files('common.c')
