# shellcheck shell=bash
# What the work.sh scripts share. The first command that fails ends the script.
unset BASH_ENV
set -Eeuo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR

# expect TEXT COMMAND...: the command succeeds and prints exactly the text.
expect() {
    local actual
    actual=$("${@:2}")
    [ "$actual" = "$1" ] || { printf '%s\n  gave: %s\n  not:  %s\n' "${*:2}" "$actual" "$1" >&2; return 1; }
}

# expect_status STATUS COMMAND...
expect_status() {
    local status=0
    "${@:2}" || status=$?
    [ "$status" = "$1" ] || { echo "${*:2} ended with $status, not $1" >&2; return 1; }
}

# contains FILE PATTERN...: each extended regular expression matches a line.
contains() {
    local pattern
    for pattern in "${@:2}"; do
        grep -Eq -- "$pattern" "$1" || { echo "no $pattern in:" | cat - "$1" >&2; return 1; }
    done
}

# eventually COMMAND...: repeats it until it succeeds.
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@" >/dev/null 2>&1; do
        [ "$SECONDS" -lt "$deadline" ] || { "$@"; return; }
        sleep 0.05
    done
}
