"""Chats with SmolLM2-135M-Instruct, whose cache stays in the session.

pip install --requirement benchmarks/requirements.txt
python benchmarks/export.py smollm2 smollm2.onnx
python examples/generate_text.py smollm2.onnx "What is a compiler?" "Name three rivers."
"""

import argparse
import time
from pathlib import Path

import gamut
import numpy as np
from transformers import AutoTokenizer

LONGEST = 1024
SYSTEM = "<|im_start|>system\nYou answer briefly.<|im_end|>\n"


def feed(session: gamut.Session, ids: list[int]) -> int:
    """Adds tokens to the cache, and gives the likeliest next one."""
    past = session.state_sizes["past"]
    inputs = {
        "input_ids": np.array([ids]),
        "attention_mask": np.ones((1, past + len(ids)), np.int64),
        "position_ids": np.arange(past, past + len(ids))[None],
    }
    return int(session.run(inputs)["logits"][0, -1].argmax())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="the ONNX file")
    parser.add_argument("questions", nargs="+")
    parser.add_argument("--tokens", type=int, default=100, help="the most in an answer")
    options = parser.parse_args()

    compiled = options.model.with_suffix(".state.gamut")
    if not compiled.exists():
        dims = {"batch": "1", "seq": f"1:{LONGEST}", "past": f"0:{LONGEST - 1}", "total": f"1:{LONGEST}"}
        gamut.compile(options.model, compiled, dims=dims, state="past_key_values.*=present.*")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")

    shared = gamut.load(compiled)
    feed(shared, tokenizer.encode(SYSTEM))
    for question in options.questions:
        session = shared.copy()  # the system prompt is computed once
        prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        answer = [feed(session, tokenizer.encode(prompt))]
        start = time.perf_counter()
        while answer[-1] != tokenizer.eos_token_id and len(answer) < options.tokens:
            answer.append(feed(session, answer[-1:]))
        rate = (len(answer) - 1) / (time.perf_counter() - start)
        print(f"> {question}\n{tokenizer.decode(answer, skip_special_tokens=True)}\n({rate:.0f} tokens a second)\n")


if __name__ == "__main__":
    main()
