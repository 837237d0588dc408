# shellcheck shell=sh
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
export PGDATA=/srv/data PGUSER=postgres PGHOST=127.0.0.1
as_owner() {
    setpriv --reuid postgres --regid postgres --init-groups "$@"
}

cd /srv || exit
install -d -o postgres $PGDATA /run/postgresql
as_owner initdb --no-sync --auth trust >/dev/null
# Without fsync, as the disk's speed is not the subject.
as_owner pg_ctl start --silent --log $PGDATA/log --options '-c fsync=off -c listen_addresses=127.0.0.1'
pgbench --initialize --quiet
pgbench --client 4 --jobs 2 --transactions 500 >/dev/null
psql -Atc 'select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history'
