#!/usr/bin/env bash
# Give a pretrained Hugging Face model a translation memory, score it, and run the same store
# through fairseq-generate if fairseq is installed.
#
#   examples/pretrained_model.sh CORPUS WORK
#
# CORPUS holds {memory,test}.{en,de}, one sentence a line. MODEL, FROM and TO change the defaults.
set -euo pipefail
corpus=${1:?usage: $0 CORPUS WORK}
work=${2:?usage: $0 CORPUS WORK}
: "${MODEL:=google-t5/t5-small}" "${FROM:=en}" "${TO:=de}"
mkdir -p "$work"

paec build "$work/store" "$corpus/memory.$FROM" "$corpus/memory.$TO" --overwrite \
  --model "$MODEL" --from "$FROM" --to "$TO"

paec evaluate "$work/store" "$corpus/test.$FROM" "$corpus/test.$TO" \
  --controllers none,auto --save-hypotheses "$work/hypotheses"

if command -v fairseq-generate >/dev/null; then
  paec prepare "$work/store" "$corpus/test.$FROM" -o "$work/data" >"$work/generate.sh"
  sh "$work/generate.sh" >"$work/generate.log"
  grep '^D-' "$work/generate.log" | sort -t- -k2,2n | cut -f3 >"$work/hypotheses/fairseq.txt"
  echo "fairseq-generate: BLEU $(sacrebleu "$corpus/test.$TO" -i "$work/hypotheses/fairseq.txt" -b)"
fi
