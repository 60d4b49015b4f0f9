"""Tokens a second of greedy generation, prompt included, against transformers on the CPU: each in its own process.

python -m benchmarks.generation [--model NAME]... [--precision fp32|bf16]... [--threads N] [--cpu-time] [--eager-only]

The models are downloaded. Transformers runs eagerly, and compiled over a static cache, which takes minutes to build.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np

from benchmarks.measure import peak_bytes, table_head, table_row

MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
PROMPT = np.random.default_rng(0).integers(100, 20_000, 16)
TOKENS, REPEATS = 64, 3


def ours(name, precision, threads, mode):
    from layerwright.network.generation import Sampling, stream_ids
    from layerwright.pretrained import download

    network = download(name).network(precision).compile(device="cpu", threads=threads)
    return lambda: list(stream_ids(network, PROMPT, Sampling(max_tokens=TOKENS, temperature=0)))


def theirs(name, precision, threads, mode):
    import torch
    from transformers import AutoModelForCausalLM, StaticCache

    if threads:
        torch.set_num_threads(threads)
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
    model, prompt = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).eval(), torch.tensor(PROMPT)[None]
    options = {"max_new_tokens": TOKENS, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    if mode == "compiled":
        cache = options["past_key_values"] = StaticCache(model.config, max_cache_len=len(PROMPT) + TOKENS)
        eager, compiled = model.forward, torch.compile(model.forward, dynamic=False)
        model.forward = lambda **given: (compiled if given["input_ids"].shape[1] == 1 else eager)(**given)

    @torch.inference_mode()
    def generate():
        if mode == "compiled":
            cache.reset()
        return model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)[0, len(PROMPT) :].tolist()

    return generate


def time_one(name, precision, threads, mode, cpu_time):
    generate = (ours if mode == "ours" else theirs)(name, precision, threads, mode)
    clock, ids, seconds = time.process_time if cpu_time else time.perf_counter, generate(), []
    assert len(ids) == TOKENS
    for _ in range(REPEATS):
        started = clock()
        generate()
        seconds.append(clock() - started)
    print(json.dumps({"speed": TOKENS / min(seconds), "peak": peak_bytes() / 1e6, "ids": ids}))


def measure(*job):
    command = [sys.executable, "-m", "benchmarks.generation", "--job", json.dumps(job)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{job} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append")
    parser.add_argument("--precision", action="append", choices=["fp32", "bf16"])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    parser.add_argument("--eager-only", action="store_true")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.job:
        time_one(*json.loads(chosen.job))
        return
    modes = ["ours", "eager"] if chosen.eager_only else ["ours", "eager", "compiled"]
    peers = [f"transformers, {mode}" for mode in modes[1:]]
    table_head("Model", "Weights", "Layerwright", *peers, "Ratio", "Same tokens", "Peak MB", "Their peak MB")
    for name in chosen.model or MODELS:
        for precision in chosen.precision or ("fp32", "bf16"):
            own, *others = (measure(name, precision, chosen.threads, mode, chosen.cpu_time) for mode in modes)
            speeds = [each["speed"] for each in (own, *others)]
            same = np.cumprod(np.equal(own["ids"], others[0]["ids"])).sum()
            ratio, peaks = f"{speeds[0] / max(speeds[1:]):.2f}", (own["peak"], others[0]["peak"])
            table_row(name, precision, *speeds, ratio, f"{same} of {TOKENS}", *peaks)


if __name__ == "__main__":
    main()
