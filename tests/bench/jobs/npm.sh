# shellcheck shell=sh
echo '{"name": "application", "version": "1.0.0"}' >package.json
npm install --offline --no-audit --no-fund --no-update-notifier --silent /inputs/*.tgz
node --print 'require("./node_modules/semver/package.json").name'
