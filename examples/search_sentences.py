"""Finds the lines of a text file that are nearest in meaning to each question, with all-MiniLM-L6-v2.

    pip install transformers
    python examples/search_sentences.py README.md "Which processors does it run on?"

It is written for ONNX Runtime: only the import of `ort` differs.
"""

import argparse
import time
from pathlib import Path

import gamut as ort
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import AutoTokenizer

MODEL, BATCH = "Xenova/all-MiniLM-L6-v2", 16


class Embedder:
    def __init__(self) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        self.session = ort.InferenceSession(
            hf_hub_download(MODEL, "onnx/model.onnx"), providers=["CPUExecutionProvider"]
        )

    def embed(self, sentences: list[str]) -> NDArray[np.float32]:
        """A unit vector for each: the mean over its tokens."""
        totals = []
        for start in range(0, len(sentences), BATCH):
            tokens = self.tokenizer(
                sentences[start : start + BATCH], padding=True, truncation=True, return_tensors="np"
            )
            [hidden] = self.session.run(None, {one.name: tokens[one.name] for one in self.session.get_inputs()})
            totals.append(np.einsum("bs,bsd->bd", tokens["attention_mask"].astype(np.float32), hidden))
        vectors: NDArray[np.float32] = np.concatenate(totals)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path, help="a sentence on each line")
    parser.add_argument("questions", nargs="+")
    options = parser.parse_args()

    sentences = [line.strip() for line in options.file.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    if not sentences:
        parser.error(f"{options.file} is empty")
    embedder, start = Embedder(), time.perf_counter()
    vectors = embedder.embed(sentences)
    print(f"embedded {len(sentences)} lines in {time.perf_counter() - start:.2f} s")
    for question, scores in zip(options.questions, embedder.embed(options.questions) @ vectors.T, strict=True):
        print(f"\n{question}")
        for line in np.argsort(-scores)[:3]:
            print(f"  {scores[line]:.2f}  {sentences[line]}")


if __name__ == "__main__":
    main()
