sentry_sources += files(
)
