# shellcheck shell=bash
# Two workers serve a large file directly, compressed and through a proxy; then a reload and a graceful stop.
mkdir -m 755 site
seq 1000000 >site/numbers
chmod 644 site/numbers
control=(nginx -c /work/nginx.conf)
"${control[@]}"

for url in 127.0.0.1/numbers '[::1]/numbers' localhost/proxied/numbers localhost/compressed/numbers; do
    curl -gfsS --compressed "http://$url" | cmp - site/numbers
done
expect $'2\n3' curl -fsS --range 2-4 http://localhost/numbers
curl -fsS --parallel --range 0-1 'http://localhost/numbers?[1-200]' >ones
expect 200 grep -cx 1 ones

echo 'location /added { return 200 reloaded; }' >added.conf
"${control[@]}" -s reload
eventually expect reloaded curl -fsS http://localhost/added
"${control[@]}" -s quit
eventually test ! -e nginx.pid
expect 201 grep -c '" 206 ' access.log
expect_status 1 grep -E '\[(alert|crit|emerg)\]' error.log
