#!/bin/sh
# Stands in for trapline in the parts that repeat over seeds. Each run adds its
# name to the file `started`. FAULT plants a fault, or a situation to handle.
set -eu

fuzz() {
    mkdir "$1"
    run=${1%/campaign}
    echo "${run##*/runs/}" >>started
    echo "$*" >"$1/arguments"
    date +%s >"$1/launched"
    case "$*" in *--console-log*) reach "$@" ;; esac
    case "${FAULT-} $run" in
    "fail "*/seed-1) exit 1 ;;
    "stall "*/default/seed-2) exec sleep 300 ;;
    "pair "*) timeout 60 sh -c 'until grep -q seed-2 started; do sleep 0.1; done' ;;
    # Unlike a shell, Perl can catch a signal that its parent ignored.
    "bugs "*) exec perl -e '$SIG{INT} = sub { exit 0 }; sleep 60; exit 1' ;;
    esac
}

# Prints the markers that the file `markers` names, or the first three if hints are off.
reach() {
    count=99
    case "$*" in *"--without hints"*) count=3 ;; esac
    while [ "$1" != --console-log ]; do shift; done
    head -n "$count" markers | sed 's/.*/reached marker <&>/' >"$2"
}

# Each whole program reaches the marker that it is named for.
run() {
    while [ "$1" != --console-log ]; do shift; done
    log=$2 && shift 2
    skipped=-without-
    case ${FAULT-} in unreached) skipped=pipe ;; shallow) skipped=-without-1 ;; esac
    printf '%s\n' "$@" | grep -v -e "$skipped" |
        sed -E 's|.*/||; s/(-without-.)?\.prog//; s/.*/reached marker <&>/' >"$log"
}

# Hints are worth 100 program counters, and races, which are off, cost 50.
status() {
    arguments=$(cat "$1/arguments")
    seed=${arguments##*--seed } && seed=${seed%% *}
    seconds=${arguments##*--time } && seconds=${seconds%%s*}
    case ${FAULT-} in cut | bugs) seconds=9 ;; esac
    startup=3
    case "${FAULT-} $arguments" in early*) startup=1000 ;; *--console-log*) startup=0 ;; esac
    case $arguments in
    *"--without chains --without hints"*) coverage=500 on= ;;
    *"--without hints"*) coverage=900 on='"chains"' ;;
    *"--without chains"*) coverage=1001 on='"hints"' ;;
    *"--with races"*) coverage=950 on='"chains", "hints", "races"' ;;
    *) coverage=1000 on='"chains", "hints"' ;;
    esac
    cat <<END
{"corpus": 1, "dormant": 0, "findings": 0,
 "coverage_seen": 40000, "coverage_corpus": $((coverage + seed)),
 "run": {"seconds": $seconds, "startup_seconds": $startup, "executions": 180000, "calls": 9000,
         "calls_succeeded": 1, "calls_blocked": 0, "guest_restarts": 0, "accelerator": "tcg",
         "executions_by_purpose": {}, "seconds_by_purpose": {},
         "backlog": {"triage": 0, "minimise": 0, "retriage": 0},
         "search": {"mechanisms": [$on], "mechanisms_off": ["faults", "races"],
                    "strategy": "bandit", "resource_typing": "off", "arch": "both",
                    "calls": {"read": {"succeeded": 1, "own_code": 0},
                              "read@32": {"succeeded": 1, "own_code": 1},
                              "mount": {"succeeded": 0, "own_code": 4},
                              "kexec_load": {"succeeded": 0, "own_code": 0}}}}}
END
}

findings() {
    separator=
    printf '['
    if [ "${FAULT-}" = bugs ]; then
        at=$(($(cat "$1/launched") + 103))
        for end in warn resize fire spread magic32 magic64 sleep spin compat scratch peek \
            label 'count / canary_count' 'dial: canary: the lock is open'; do
            printf '%s{"id": "0", "title": "BUG in canary_%s", "first_seen": %s}' "$separator" "$end" "$at"
            separator=,
        done
    fi
    printf ']'
}

# The test's kernel is a small program, which prints its own addresses.
cover() {
    if grep -q -e --focus "$1/arguments"; then ./vmlinux focused; else ./vmlinux; fi
}

case "$1 $2" in
"kernel fuzz") shift 2 && fuzz "$@" ;;
"kernel run") run "$@" ;;
status* | findings* | cover*) "$1" "$2" ;;
*) exit 2 ;;
esac
