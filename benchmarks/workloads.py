"""For each reference model, its ranges and its traffic. A case is a list of calls: one shape, or a stream of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from paired import Feed

Case = Callable[[Generator], list[Feed]]


@dataclass
class Workload:
    dims: dict[str, str]
    cases: dict[str, Case]
    at: list[str] = field(default_factory=list)


def fixed(make: Callable[..., Feed], *sizes: int) -> Case:
    return lambda random: [make(random, *sizes)]


def lengths(random: Generator, median: int, longest: int, count: int) -> list[int]:
    return [int(length) for length in np.clip(random.lognormal(np.log(median), 0.9, count), 2, longest)]


def padded_batch(random: Generator, used: Sequence[int], more: Sequence[str] = ()) -> Feed:
    """Sentences of these lengths. `more` names inputs that are all zeros."""
    mask = (np.arange(max(used)) < np.array(used)[:, None]).astype(np.int64)
    ids = random.integers(1000, 20000, mask.shape) * mask
    return {"input_ids": ids, "attention_mask": mask, **dict.fromkeys(more, mask * 0)}


def encoder(batch: str = "batch", seq: str = "seq", more: Sequence[str] = (), calls: int = 24) -> Workload:
    def text(random: Generator, rows: int, length: int) -> Feed:
        return padded_batch(random, [length, *random.integers((length + 1) // 2, length + 1, rows - 1)], more)

    cases = {f"{rows}x{n}": fixed(text, rows, n) for rows, n in [(1, 8), (1, 32), (1, 128), (1, 512), (16, 64)]}
    cases["stream"] = lambda random: [text(random, 1, length) for length in lengths(random, 24, 512, calls)]
    return Workload({batch: "1:1:32", seq: "1:128:512"}, cases)


def decoder(layers: int, heads: int) -> Workload:
    def step(random: Generator, past: int, seq: int) -> Feed:
        names = [f"past_key_values.{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
        return {
            "input_ids": random.integers(1000, 20000, (1, seq)),
            "attention_mask": np.ones((1, past + seq), np.int64),
            "position_ids": np.arange(past, past + seq)[None],
            **{name: random.standard_normal((1, heads, past, 64), np.float32) for name in names},
        }

    return Workload(
        {"batch": "1:1:4", "seq": "1:1024", "past": "0:1023", "total": "1:1024"},
        {
            "prompt-16": fixed(step, 0, 16),
            "prompt-256": fixed(step, 0, 256),
            "token-at-64": lambda random: [step(random, past, 1) for past in range(64, 72)],
            "token-at-900": lambda random: [step(random, past, 1) for past in range(900, 904)],
        },
        ["seq=1,past=256,total=257,weight=50", "seq=100,past=0,total=100"],
    )


def image(random: Generator, batch: int, height: int = 224, width: int = 224) -> Feed:
    return {"image": random.standard_normal((batch, 3, height, width), np.float32)}


def translation(random: Generator, seq: int, source: int) -> Feed:
    return {
        "input_ids": random.integers(1000, 20000, (1, seq)),
        "encoder_attention_mask": np.ones((1, source), np.int64),
        "encoder_hidden_states": random.standard_normal((1, source, 512), np.float32) / 5,
    }


def speech(random: Generator, phonemes: int) -> Feed:
    """With no noise, so that every engine makes speech of one length."""
    return {
        "input": random.integers(1, 120, (1, phonemes)),
        "input_lengths": np.array([phonemes]),
        "scales": np.array([0, 1, 0], np.float32),
    }


MINILM = encoder("batch_size", "sequence_length", ["token_type_ids"], calls=100)
CONVNET = Workload(
    {"batch": "1:1:16", "height": "32:224:640", "width": "32:224:640"},
    {
        "1x96": fixed(image, 1, 96, 96),
        "1x224": fixed(image, 1),
        "1x640": fixed(image, 1, 480, 640),
        "8x224": fixed(image, 8),
        "stream": lambda random: [image(random, 1, *random.integers(96, 400, 2)) for _ in range(10)],
    },
)
WORKLOADS = {
    "minilm": MINILM,
    "minilm-int8": MINILM,
    "bert": encoder(),
    "t5-encoder": encoder(),
    "t5-decoder": Workload(
        {"batch": "1:1:8", "seq": "1:16:256", "source": "1:64:512"},
        {
            "stream": lambda random: [
                translation(random, seq, n) for n in lengths(random, 32, 512, 2) for seq in range(1, 9)
            ]
        },
    ),
    "gpt2": decoder(12, 12),
    "smollm2": decoder(30, 3),
    "resnet18": CONVNET,
    "resnet50": CONVNET,
    "mobilenetv2": CONVNET,
    "vit": Workload({"batch": "1:1:16"}, {"1x224": fixed(image, 1), "4x224": fixed(image, 4)}),
    "piper": Workload(
        {"batch_size": "1", "phonemes": "1:100:400"},
        {"stream": lambda random: [speech(random, length) for length in lengths(random, 60, 400, 4)]},
    ),
}
