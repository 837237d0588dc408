# shellcheck shell=sh
redis-server --save '' --daemonize yes >/dev/null
until redis-cli ping >/dev/null 2>&1; do
    sleep 0.01
done
redis-benchmark -q -c 20 -n 40000 lpush queue job >/dev/null
redis-benchmark -q -c 20 -n 30000 rpop queue >/dev/null
redis-cli llen queue
