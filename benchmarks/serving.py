"""Real traffic: decoding with a cache, batches that are mostly padding, and callers that overlap."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path

import gamut
import numpy as np
from models import ROUNDS, build, build_file, load_onnxruntime, load_openvino, model_file, peer_loaders
from paired import THREADS, Feed, Run, load_gamut, seconds_a_call, started, time_in_turn
from results import Result, Settings
from workloads import WORKLOADS, lengths, padded_batch

DECODERS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "openai-community/gpt2"}
PROMPTS = ["The history of the steam engine begins", "def quicksort(items):", "Dear Sir, I am writing to ask"]
ENCODERS = {"minilm": ["token_type_ids"], "bert": []}
CALLERS = 4


def decoder_step(ids: Sequence[int], past: int) -> Feed:
    total = past + len(ids)
    return {
        "input_ids": np.array([ids]),
        "attention_mask": np.ones((1, total), np.int64),
        "position_ids": np.arange(past, total)[None],
    }


def load_with_state(path: Path) -> Run:
    """Takes a stateless model's inputs, and first brings the session to the length of their cache."""
    session = gamut.load(path, threads=THREADS)
    names, length = list(session.inputs), 0

    def run(feed: Feed) -> object:
        nonlocal length
        past = int(feed["position_ids"][0, 0])
        if past < length:
            session.truncate(past=past)
        elif past > length:
            session.run(decoder_step(range(1000 + length, 1000 + past), length))
        length = feed["attention_mask"].shape[1]
        return session.run({name: feed[name] for name in names})

    return run


def greedy_tokens(session: gamut.Session, prompt: list[int], count: int) -> list[int]:
    """The caller keeps the cache if the session does not."""
    cache = {
        name: np.zeros((1, int(shape[1]), 0, int(shape[3])), np.float32)
        for name, (_, shape) in session.inputs.items()
        if name.startswith("past_key_values")
    }
    tokens, past = list(prompt), 0
    for _ in range(count):
        outputs = session.run(decoder_step(tokens[past:], past) | cache)
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
        past = len(tokens)
        tokens.append(int(outputs["logits"][0, -1].argmax()))
    return tokens


def check_same_text(name: str, kept: Path, plain: Path) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(DECODERS[name])
    for prompt in PROMPTS:
        first, second = (greedy_tokens(gamut.load(path), tokenizer.encode(prompt), 100) for path in (kept, plain))
        if first != second:
            raise SystemExit(f"{name} continues {prompt!r} differently with --state")
    print(f"{name}: 100 greedy tokens from each of {len(PROMPTS)} prompts equal the stateless model's", flush=True)


def compare_state(settings: Settings) -> list[Result]:
    results = []
    for name in settings.chosen(DECODERS):
        kept = build_file(name, "state", settings, settings.budget, state="past_key_values.*=present.*")
        plain = build_file(name, "stateless", settings, 0)
        check_same_text(name, kept, plain)
        loaders = {"gamut": partial(load_with_state, kept), "stateless": partial(load_gamut, plain)}
        draws = {case: draw for case, draw in WORKLOADS[name].cases.items() if case.startswith("token")}
        cases = {case: draw(np.random.default_rng(settings.seed)) for case, draw in draws.items()}
        times = time_in_turn({**loaders, **peer_loaders(model_file(name, settings))}, cases, 3 * ROUNDS)
        results += [Result(name, case, seconds, "ONNX Runtime") for case, seconds in times.items()]
    return results


def time_padding(name: str, settings: Settings) -> list[Result]:
    """The time for a sentence. A first round picks the faster peer, and its best batch size for sorted sentences."""
    random = np.random.default_rng(settings.seed)
    arriving = lengths(random, 24, 512, 256)

    def batches(order: list[int], size: int) -> list[Feed]:
        return [padded_batch(random, order[i : i + size], ENCODERS[name]) for i in range(0, len(order), size)]

    unsorted, peers = batches(arriving, 32), peer_loaders(model_file(name, settings))
    choices = {"unsorted": [unsorted], "sorted": [batches(sorted(arriving), size) for size in (1, 4, 8, 16)]}
    own = build(name, "packed", settings, settings.budget, ignore_padding="attention_mask")
    with started({"gamut": own, **peers}, choices["sorted"][0][0]) as engines:

        def seconds(entry: tuple[str, list[Feed]]) -> float:
            engine, feeds = entry
            return engines[engine].measure(seconds_a_call, feeds) * len(feeds) / len(arriving)

        best = {case: min(product(peers, feeds), key=seconds) for case, feeds in choices.items()}
        entries = {"gamut": ("gamut", unsorted), **best}
        rounds = [{label: seconds(entry) for label, entry in entries.items()} for _ in range(3)]
    times = {label: [one[label] for one in rounds] for label in entries}
    for case, (peer, feeds) in best.items():
        print(f"{name}, {case}: {peer} does best, in batches of {len(arriving) // len(feeds)}", flush=True)
    return [Result(name, case, {"gamut": times["gamut"], "faster peer": times[case]}, "faster peer") for case in best]


def compare_padding(settings: Settings) -> list[Result]:
    return [result for name in settings.chosen(ENCODERS) for result in time_padding(name, settings)]


def serve_callers(run: Run, feeds: Sequence[Feed]) -> dict[str, float]:
    """Each caller takes the stream's next call as soon as its last one is answered."""

    def latency(feed: Feed) -> float:
        start = time.perf_counter()
        run(feed)
        return time.perf_counter() - start

    with ThreadPoolExecutor(CALLERS) as callers:
        start = time.perf_counter()
        latencies = list(callers.map(latency, feeds))
        elapsed = time.perf_counter() - start
    percentiles = statistics.quantiles(latencies, n=100)
    return {"throughput": elapsed / len(feeds), "p50": percentiles[49], "p99": percentiles[98]}


def compare_callers(settings: Settings) -> list[Result]:
    """Each figure is set against the peer, and the set-up, that does best on it."""
    if not settings.chosen(["minilm"]):
        return []
    model, random = model_file("minilm", settings), np.random.default_rng(settings.seed)
    peers = peer_loaders(model) | {
        "ONNX Runtime, a thread a call": partial(load_onnxruntime, model, 1),
        "OpenVINO, streams": partial(load_openvino, model, "THROUGHPUT"),
    }
    streams = [
        [padded_batch(random, [length], ENCODERS["minilm"]) for length in lengths(random, 24, 512, 500)]
        for _ in range(ROUNDS)
    ]
    with started({"gamut": build("minilm", "tuned", settings, settings.budget), **peers}, streams[0][0]) as engines:
        rounds = [{name: engine.measure(serve_callers, feeds) for name, engine in engines.items()} for feeds in streams]
    results = []
    for figure in rounds[0]["gamut"]:
        seconds = {name: [one[name][figure] for one in rounds] for name in rounds[0]}
        best = min((statistics.median(seconds[peer]), peer) for peer in peers)[1]
        results.append(Result("minilm", figure, seconds, best))
    return results
