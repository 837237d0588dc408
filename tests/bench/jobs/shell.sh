# shellcheck shell=sh
for number in $(seq 500); do
    printf 'line %s\n' "$number" | tr '[:lower:]' '[:upper:]' | cut -d ' ' -f 1
done | grep -c LINE
