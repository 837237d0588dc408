# shellcheck shell=bash
# A forked child saves a snapshot while the server goes on changing; a new server loads it.
start() {
    redis-server --save '' --dir /work --logfile log --enable-debug-command yes &
    eventually expect PONG redis-cli ping
}

start
redis-benchmark -q -n 2000 -c 10 incr counter
expect OK redis-cli debug populate 50000
digest=$(redis-cli debug digest)
printf '%s\n' bgsave 'set counter changed' | redis-cli
eventually contains log 'Background saving terminated with success'
expect changed redis-cli get counter
redis-cli shutdown nosave
wait $!

start
expect 2000 redis-cli get counter
expect "$digest" redis-cli debug digest
redis-cli shutdown nosave
wait $!
