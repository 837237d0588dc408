# shellcheck shell=bash
# Two processes write one database in WAL mode, a reader keeps its snapshot, and a killed writer loses
# only its open transaction. Once on a bind mount, once on a tmpfs.
sql() {
    sqlite3 -bail -cmd '.timeout 60000' "$database" "$@"
}

add_rows() {
    for _ in {1..100}; do
        echo "insert into rows select $1, count(*) from rows;"
    done | sql -batch
}

# Gives the statements to the coprocess, and prints its one line of reply.
ask() {
    echo "$1" >&"${COPROC[1]}"
    head -n 1 <&"$replies"
}

for database in /work/data /tmp/data; do
    expect wal sql 'pragma journal_mode = wal; create table rows (writer, position unique)'
    coproc { exec sqlite3 "$database"; }
    holder=$! && exec {replies}<&"${COPROC[0]}"
    expect 0 ask 'begin; select count(*) from rows;'
    add_rows 1 &
    add_rows 2
    wait $!
    test -s "$database-wal"
    expect 0 ask 'select count(*) from rows;'
    expect 200 ask 'commit; select count(*) from rows;'

    expect 0 ask 'begin; delete from rows; select count(*) from rows;'
    expect_status 5 sqlite3 "$database" 'delete from rows'
    kill -KILL "$holder"
    expect_status 137 wait "$holder"
    expect '200|300|199' sql 'select count(*), sum(writer), max(position) from rows'
    expect ok sql 'pragma integrity_check'
done
