#!/bin/bash
# Rebuilds the bundled probes in place: [SKILLS="NAME..."] rebuild.sh DATA SIZE...
set -euo pipefail
data=$1
shift
cut=$(mktemp -d)
trap 'rm -r "$cut"' EXIT

# skill NAME "TASK:ROWS:TEST_ROWS..." [flags for train]. Each after a probe's first extends it.
skill() {
  local sources=() part task rows test_rows
  if [[ -z ${SKILLS:-} || " $SKILLS " == *" $1 "* ]]; then
    for part in $2; do
      IFS=: read -r task rows test_rows <<<"$part"
      head -n "$rows" "$data/$task.train.jsonl" >"$cut/$task.train.jsonl"
      head -n "$test_rows" "$data/$task.test.jsonl" >"$cut/$task.test.jsonl"
      sources+=(--data "$cut/$task.train.jsonl" --test-data "$cut/$task.test.jsonl")
    done
    misgiving train --skill "$1" "${sources[@]}" "${@:3}" \
      --layers "$layers" --report quick "${base[@]}" --out "$out"
    rm "$out/report.html" # It quotes the data.
  fi
  base=(--probe "$out")
}

# resample ROWS. On rows that neither a skill nor a certificate is fitted on.
resample() {
  tail -n 1300 "$data/triviaqa.train.jsonl" >"$cut/resampled.jsonl"
  misgiving resample --data "$cut/resampled.jsonl" --limit "$1" --resamples 10 \
    --probe "$out" --out "$out"
}

# certify ROWS. On the file's last rows, which no skill is fitted on. A new skill voids it.
certify() {
  tail -n "$1" "$data/triviaqa.train.jsonl" >"$cut/unseen.jsonl"
  misgiving certify --data "$cut/unseen.jsonl" --probe "$out" --out "$out"
}

for size in "$@"; do
  export MISGIVING_MODEL=HuggingFaceTB/SmolLM2-$size-Instruct
  out=$(dirname "$0")/SmolLM2-$size-Instruct
  base=(${SKILLS:+--probe "$out"})
  case $size in
  135M)
    layers=14,18,22
    skill facts triviaqa:2000:500
    ;;
  360M)
    layers=14,18,22
    skill facts "triviaqa:4000:1000 hotpotqa:1000:300" --error-types --resampled 600 --resamples 10
    skill reading "nq_context:400:150 hotpotqa_context:350:150"
    skill math math:500:150 --max-tokens 256
    skill coreference winobias:500:200
    skill inference nli:500:200
    skill sentiment imdb:300:150
    resample 350
    ;;
  1.7B)
    layers=11,14,17
    skill facts triviaqa:2000:1000
    skill reading "nq_context:160:60 hotpotqa_context:160:60"
    skill math math:220:100 --max-tokens 256
    skill coreference winobias:300:120
    skill inference nli:300:100
    skill sentiment imdb:200:80
    resample 110
    certify 500
    ;;
  *)
    echo "There is no bundled probe of size $size." >&2
    exit 2
    ;;
  esac
done
