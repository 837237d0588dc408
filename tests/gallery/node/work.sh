# shellcheck shell=bash
# A package is packed, installed from its tarball with its script, and run.
export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false
npm pack ./adder
mkdir project
cd project || exit
echo '{}' >package.json
npm install ../adder-1.0.0.tgz
expect 'done' cat node_modules/adder/installed
expect 4000000 node_modules/.bin/adder 4
