#!/usr/bin/env bash
# Train a small German-to-English Transformer with fairseq, build a store from its binarised
# training data, and translate the test set without and with retrieval.
#
#   examples/fairseq_from_scratch.sh CORPUS WORK
#
# CORPUS holds {train,dev,test}.{de,en}, one sentence a line: Multi30k, for instance.
# Running it again with the same WORK resumes the training.
set -euo pipefail
corpus=${1:?usage: $0 CORPUS WORK}
work=${2:?usage: $0 CORPUS WORK}
: "${EPOCHS:=6}" "${MERGES:=5000}" "${WIDTH:=256}" "${LAYERS:=2}" "${WARMUP:=600}"
mkdir -p "$work"

if [ ! -e "$work/data/test.de-en.en.idx" ]; then
  for file in {train,dev,test}.{de,en}; do
    sacremoses -q -l "${file#*.}" -j 1 tokenize -a <"$corpus/$file" >"$work/tokenised.$file"
  done
  cat "$work"/tokenised.train.{de,en} | subword-nmt learn-bpe -s "$MERGES" >"$work/bpe.codes"
  for file in {train,dev,test}.{de,en}; do
    subword-nmt apply-bpe -c "$work/bpe.codes" <"$work/tokenised.$file" >"$work/$file"
  done
  rm -rf "$work/data"
  fairseq-preprocess -s de -t en --joined-dictionary --destdir "$work/data" \
    --trainpref "$work/train" --validpref "$work/dev" --testpref "$work/test" >&2
fi

fairseq-train "$work/data" -s de -t en --arch transformer --share-all-embeddings \
  --{en,de}coder-layers="$LAYERS" --{en,de}coder-embed-dim="$WIDTH" \
  --{en,de}coder-ffn-embed-dim=$((2 * WIDTH)) --{en,de}coder-attention-heads=4 \
  --{en,de}coder-normalize-before --dropout 0.15 \
  --criterion label_smoothed_cross_entropy --label-smoothing 0.1 \
  --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 1 \
  --lr 0.002 --lr-scheduler inverse_sqrt --warmup-updates "$WARMUP" \
  --max-tokens 1500 --max-epoch "$EPOCHS" --num-workers 0 --seed 1 \
  --save-dir "$work/model" --no-epoch-checkpoints --log-format simple >&2

paec build "$work/store" "$work/data" --split train --overwrite \
  --model "$work/model/checkpoint_best.pt" --from de --to en \
  --tokenizer moses --bpe subword_nmt --bpe-codes "$work/bpe.codes"

for controller in none vanilla auto; do
  fairseq-generate "$work/data" -s de -t en --path "$work/model/checkpoint_best.pt" \
    --user-dir "$(dirname "$0")/../user_dir" --task knn_translation \
    --knn-store "$work/store" --knn-controller "$controller" \
    --beam 5 --max-len-a 2 --max-len-b 10 --batch-size 64 \
    --tokenizer moses --post-process subword_nmt >"$work/$controller.log"
  grep '^D-' "$work/$controller.log" | sort -t- -k2,2n | cut -f3 >"$work/$controller.en"
  echo "$controller: BLEU $(sacrebleu "$corpus/test.en" -i "$work/$controller.en" -b -w 2)"
done
