platform_sources += files(
)
