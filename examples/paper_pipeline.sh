#!/usr/bin/env bash
# From a corpus to the paper's evaluation: build a store, train adaptive, paec and paec-online,
# and write WORK/report.html. Running it again with the same WORK resumes.
#
#   examples/paper_pipeline.sh CORPUS WORK [flags of paec train, such as --preset published]
#
# CORPUS holds {memory,test}.{en,de}, one sentence a line. MODEL, FROM and TO change the defaults.
set -euo pipefail
corpus=${1:?usage: $0 CORPUS WORK}
work=${2:?usage: $0 CORPUS WORK}
shift 2
: "${MODEL:=google-t5/t5-small}" "${FROM:=en}" "${TO:=de}"
mkdir -p "$work"

[ -e "$work/store" ] || paec build "$work/store" "$corpus/memory.$FROM" "$corpus/memory.$TO" \
  --model "$MODEL" --from "$FROM" --to "$TO"
paec train "$work/store" --controller adaptive
paec train "$work/store" --controller paec "$@"
paec evaluate "$work/store" "$corpus/test.$FROM" "$corpus/test.$TO" \
  --controllers none,vanilla,adaptive,paec-online,paec --report "$work/report.html"
