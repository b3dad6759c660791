#!/bin/bash
# Rebuilds the bundled probes in place: rebuild.sh DATA SIZE...
set -euo pipefail
data=$1
shift

# skill NAME ROWS TEST_ROWS "TASK..." [flags for train]. Each after a probe's first extends it.
skill() {
  local sources=() task
  for task in $4; do
    sources+=(--data "$data/$task.train.jsonl" --test-data "$data/$task.test.jsonl")
  done
  misgiving train --skill "$1" --limit "$2" --test-limit "$3" "${sources[@]}" "${@:5}" \
    --layers "$layers" --report quick "${base[@]}" --out "$out"
  rm "$out/report.html" # It quotes the data.
  base=(--probe "$out")
}

# certify ROWS. On the file's last rows, which no skill is fitted on.
certify() {
  local unseen
  unseen=$(mktemp --suffix .jsonl)
  tail -n "$1" "$data/triviaqa.train.jsonl" >"$unseen"
  misgiving certify --data "$unseen" --probe "$out" --out "$out"
  rm "$unseen"
}

for size in "$@"; do
  export MISGIVING_MODEL=HuggingFaceTB/SmolLM2-$size-Instruct
  out=$(dirname "$0")/SmolLM2-$size-Instruct
  base=()
  case $size in
  135M)
    layers=14,18,22
    skill facts 2000 500 triviaqa
    ;;
  360M)
    layers=14,18,22
    skill facts 4000 1000 triviaqa --error-types --resampled 600 --resamples 10
    skill reading 400 150 "nq_context hotpotqa_context"
    skill math 500 150 math --max-tokens 256
    skill coreference 500 200 winobias
    skill inference 500 200 nli
    ;;
  1.7B)
    layers=11,14,17
    skill facts 2000 1000 triviaqa
    certify 500
    ;;
  *)
    echo "There is no bundled probe of size $size." >&2
    exit 2
    ;;
  esac
done
