# shellcheck shell=sh
export GIT_AUTHOR_NAME=bench GIT_AUTHOR_EMAIL=bench@box GIT_COMMITTER_NAME=bench GIT_COMMITTER_EMAIL=bench@box
git init --quiet original
cp -r /usr/include/linux /usr/include/x86_64-linux-gnu /usr/lib/python3.11/encodings /usr/share/perl original
git -C original add --all
git -C original -c gc.auto=0 commit --quiet --message first
git clone --quiet original clone
echo changed >>clone/linux/fs.h
git -C clone status --short
