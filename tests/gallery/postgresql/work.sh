# shellcheck shell=bash
# A new cluster takes pgbench's transactions and a parallel query, and recovers them after a crash.
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
export PGDATA=/work/data PGUSER=postgres
as_owner() {
    setpriv --reuid postgres --regid postgres --init-groups "$@"
}

install -d -o postgres $PGDATA /run/postgresql
as_owner initdb --no-sync --auth trust
as_owner pg_ctl start
pgbench --initialize --quiet
pgbench --host 127.0.0.1 --client 4 --jobs 2 --transactions 100 >report
contains report 'processed: 400/400'

PGOPTIONS='-c force_parallel_mode=on' psql -Atc 'explain analyze select count(*) from pgbench_accounts' >plan
contains plan 'Workers Launched: [1-9]' 'rows=100000'

as_owner pg_ctl stop --mode immediate
as_owner pg_ctl start --log $PGDATA/log
contains $PGDATA/log 'redo done'
expect '400|t' psql -Atc 'select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts)
                          from pgbench_history'
as_owner pg_ctl stop
