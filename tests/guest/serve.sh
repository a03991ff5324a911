#!/bin/sh
# Runs the tests' scripts inside a guest. The current directory is shared with the host.
#
# A request is a line on standard input: "SECONDS USER", for the script in the file `script`. The
# reply is its exit status on standard output, with its output in the files `stdout` and `stderr`.
mkdir -p /run/bin
cp stethos /run/bin
export PATH="/run/bin:$PATH" SHARE="$PWD" LC_ALL=C
echo ready
while read -r seconds user; do
    cp script /run/script
    HOME=/tmp/home-$user timeout --kill-after=2 "$seconds" \
        setpriv --reuid="$user" --regid="$user" --clear-groups \
        sh -e /run/script </dev/null >/run/stdout 2>/run/stderr &
    wait $!
    status=$?
    kill -s KILL -- -$! 2>/dev/null # what the script left running
    cp /run/stdout /run/stderr .
    echo "$status"
done
