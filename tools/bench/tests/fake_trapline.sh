#!/bin/sh
# Stands in for trapline. A campaign is a folder of empty files, one for each
# program. FAULT plants a fault for the benchmark to notice.
set -eu

fuzz() {
    campaign=$1
    mkdir -p "$campaign"
    if [ "${FAULT-}" = forget ]; then rm -f "$campaign"/*; fi
    : >"$campaign/$$"
    case "$*" in *--time* | *--max-execs*) return ;; esac
    if [ "${FAULT-}" = stray ]; then sleep 300 & fi
    exec sleep 300
}

status() {
    cat <<END
{"corpus": $#, "dormant": 0, "findings": 0, "coverage_seen": 9, "coverage_corpus": 8,
 "run": {"seconds": 10, "startup_seconds": 3, "executions": 3000, "calls": 9000,
         "calls_succeeded": 1, "calls_blocked": 0, "guest_restarts": 0, "accelerator": "tcg",
         "executions_by_purpose": {"retriage": 0}, "seconds_by_purpose": {},
         "backlog": {"triage": 0, "minimise": 0, "retriage": 0}}}
END
}

list() {
    separator=
    printf '['
    for program; do
        printf '%s{"id": "%s"}' "$separator" "${program##*/}"
        separator=,
    done
    printf ']'
}

repro() {
    calls=3
    if [ "${FAULT-}" = long ]; then calls=4; fi
    echo '{"program": "repro.prog", "calls": '$calls', "guests": 24,
           "reproduced": {"hits": 10, "tries": 10}, "reproduced_c": {"hits": 9, "tries": 10}}'
}

run() {
    title='WARNING in canary_warn'
    if [ "${FAULT-}" = decoy ]; then title='WARNING in another'; fi
    echo '[{"finding": {"title": "'"$title"'"}}]'
    exit 3
}

case "$1 $2" in
"kernel run") run ;;
repro*) repro ;;
findings*) echo '[{"id": "0", "title": "WARNING in canary_warn", "first_seen": 0}]' ;;
"kernel fuzz") shift 2 && fuzz "$@" ;;
"corpus list") list "$3"/* ;;
"corpus check") [ "${FAULT-}" != damage ] ;;
status*) status "$2"/* ;;
*) exit 2 ;;
esac
