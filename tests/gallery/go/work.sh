# shellcheck shell=bash
# A program is built with an empty cache, and run.
CGO_ENABLED=0 GOPROXY=off go build -o squares main.go
expect '338350 true child' ./squares
