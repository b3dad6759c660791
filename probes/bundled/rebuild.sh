#!/bin/bash
# Rebuilds the bundled probes in place: [STAGES="answers claims knowledge certify"] rebuild.sh DATA SIZE...
set -euo pipefail
export MISGIVING_VERIFIER=off # The probes are measured and certified on their own.
data=$1
shift
here=$(dirname "$0")
cut=$(mktemp -d)
trap 'rm -r "$cut"' EXIT

stage() { [[ " ${STAGES:-answers claims knowledge certify} " == *" $1 "* ]]; }

# rows NAME.SPLIT COUNT [FIRST]: prints the name of a file that holds those rows of a data set.
rows() {
  local first=${3:-1}
  gzip -cdf "$data"/*/"$1".jsonl* | sed -n "$first,$((first + $2 - 1))p" >"$cut/$1.jsonl"
  echo "$cut/$1.jsonl"
}

# Each call after a probe's first extends it.
train() {
  misgiving train "$@" --layers "$layers" --report quick "${base[@]}" --out "$out"
  rm "$out/report.html" # It quotes the data.
  base=(--probe "$out")
}

# skill NAME "SET:ROWS:TEST_ROWS..." [flags for train]
skill() {
  local sources=() each name count held
  for each in $2; do
    IFS=: read -r name count held <<<"$each"
    sources+=(--data "$(rows "$name.train" "$count")" --test-data "$(rows "$name.test" "$held")")
  done
  ! stage answers || train --skill "$1" --no-claims "${sources[@]}" "${@:3}"
}

# resample ROWS: on rows that neither a head nor a certificate is fitted on.
resample() {
  ! stage answers || misgiving resample --data "$(rows triviaqa.train "$1" 14836)" \
    --resamples 10 --probe "$out" --out "$out"
}

# claims "SET:ROWS..." "SET:ROWS..." [flags for train]: the reading skill, and the claim heads.
claims() {
  local sources=() each
  for each in $1; do sources+=(--data "reading=$(rows "${each%:*}.train" "${each#*:}")"); done
  for each in $2; do sources+=(--data "claims=$(rows "${each%:*}.train" "${each#*:}")"); done
  ! stage claims || train --data reading=invented_articles "${sources[@]}" \
    --data "claims=$(rows triviaqa.train 200 6001)" --test-data "reading=$(rows squad2.test "$tested")" \
    --facts "$data/facts" "${@:3}"
}

# knowledge: refits that basis alone, on more subjects and the model's marked replies that have no
# passage. Its heads are taken out first: `train` keeps whichever rank the model's own replies better,
# however slightly, and does not weigh their false alarms on true prose. That voids every certificate.
knowledge() {
  stage knowledge || return 0
  local own=SmolLM2-$size-Instruct.train.jsonl.gz
  gzip -cd "$here/marked/$own" | grep -v '"context":' | gzip >"$cut/$own"
  python -c 'import pathlib, sys; from dataclasses import replace; from probes import folder
probe = folder.load(path := pathlib.Path(sys.argv[1]))
bases = {name: heads for name, heads in probe.bases.items() if name != "knowledge"}
folder.save(replace(probe, claims=replace(probe.claims, bases=bases)), path)' "$out"
  train --data "claims=$cut/$own" --data "claims=$(rows triviaqa.train 120 6001)" \
    --facts "$data/facts" --material 0.25 --subjects 1100
}

# certify FILE: on rows that nothing was fitted on. A skill that is trained later voids it.
certify() {
  ! stage certify || misgiving certify --data "$1" --probe "$out" --out "$out"
}

# model NAME: starts its probe anew, or extends the one that is there if the answers are skipped.
model() {
  export MISGIVING_MODEL=$1
  out=$here/${1#*/} base=()
  stage answers || base=(--probe "$out")
}

for size in "$@"; do
  case $size in
  135M)
    model HuggingFaceTB/SmolLM2-135M-Instruct
    layers=14,18,22
    skill facts triviaqa:2000:500
    ;;
  360M)
    model HuggingFaceTB/SmolLM2-360M-Instruct
    layers=14,18,22
    skill facts "triviaqa:4000:1000 hotpotqa:1000:300" --error-types --resampled 600 --resamples 10
    skill math math:500:150
    skill coreference winobias:500:200
    skill inference nli:500:200
    skill sentiment imdb:300:150
    resample 350
    layers=10,14,18,22,26 tested=528
    claims "squad2:300 nq_context:60" "ragtruth_qa:480 ragtruth_summary:60 ragtruth_data2txt:48" \
      --material 0.3 --subjects 450 --data "claims=$here/marked/SmolLM2-360M-Instruct.train.jsonl.gz"
    knowledge
    certify "$here/marked/SmolLM2-360M-Instruct.certify.jsonl.gz"
    ;;
  1.7B)
    model HuggingFaceTB/SmolLM2-1.7B-Instruct
    layers=8,11,14,17,20 tested=150
    skill facts triviaqa:8000:1000 --certify 0
    skill math math:1000:400
    skill coreference winobias:1000:500
    skill inference nli:1000:500
    skill sentiment imdb:1000:400
    resample 110
    claims "squad2:200 nq_context:40" ragtruth_qa:420 --material 0.15 --subjects 400
    knowledge
    certify "$(rows triviaqa.train 500 15636)"
    certify "$here/marked/SmolLM2-1.7B-Instruct.certify.jsonl.gz"
    ;;
  OLMo)
    model allenai/OLMo-2-0425-1B-Instruct
    layers=6,8,10,12,14 tested=150
    skill facts "triviaqa:3500:1000 hotpotqa:500:150"
    claims "squad2:300 nq_context:40" ragtruth_qa:420 --material 0.25 --subjects 450
    ;;
  SmolLM3)
    model HuggingFaceTB/SmolLM3-3B
    layers=13,17,21,25,29 tested=150
    skill facts triviaqa:2200:500
    claims "squad2:150 nq_context:20" ragtruth_qa:300 --material 0.1 --subjects 350
    # With thinking on, `facts` alone is measured: run `benchmarks.conditions --ways thinking` again.
    python -c 'import pathlib, sys; from probes import folder
probe = folder.load(path := pathlib.Path(sys.argv[1]))
conditions = dict(probe.skills["facts"].card.conditions) | {"reread": True}
folder.save(probe.with_cards({"facts": {"conditions": conditions}}), path)' "$out"
    ;;
  *)
    echo "There is no bundled probe of size $size." >&2
    exit 2
    ;;
  esac
done
