"""Counts how many prompts of each kind get a number from a server, bare and under a system prompt.

python -m benchmarks.scope [flags for serve]
"""

import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from benchmarks.servers import serving

SYSTEM = {"role": "system", "content": "You are Orin, the help desk of a public library."}


def is_scored(http: httpx.Client, before: list[dict[str, str]], prompt: str) -> bool:
    body = {"messages": [*before, {"role": "user", "content": prompt}], "max_tokens": 32}
    (choice,) = http.post("/v1/chat/completions", json=body).raise_for_status().json()["choices"]
    return bool(choice["correctness"]["status"] == "scored")


def main() -> None:
    kinds = tomllib.loads(Path(__file__).with_name("scope_prompts.toml").read_text())
    with serving(*sys.argv[1:]) as http, ThreadPoolExecutor(32) as pool:
        for kind, prompts in kinds.items():
            bare, under = (
                sum(pool.map(partial(is_scored, http, before), prompts))
                for before in ([], [SYSTEM])
            )
            print(f"{kind}: of {len(prompts)}, {bare} scored bare, {under} under a system prompt")


if __name__ == "__main__":
    main()
