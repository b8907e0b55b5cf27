"""Writes a reference model as an ONNX file with dynamic axes, as its users would: export.py NAME FILE."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch.export import Dim

Export = Callable[[Path], object]


def save(module: Any, inputs: dict[str, Any], axes: dict[str, Any], outputs: list[str], path: Path) -> None:
    """`inputs` and `axes` are keyed by input name, in the order of the module's arguments."""
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=(tuple(axes[name] for name in inputs),),
        dynamo=True,
        verbose=False,
    )


class Call(torch.nn.Module):  # type: ignore[misc]
    """Gives a model a flat list of tensors as its arguments and results."""

    def __init__(self, model: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *args: Any) -> Any:
        return self.call(self.model, *args)


def tokens(batch: int, length: int) -> Any:
    return torch.randint(5, 1000, (batch, length))


def ones(batch: int, length: int) -> Any:
    return torch.ones(batch, length, dtype=torch.int64)


def published(repo: str, file: str) -> Export:
    return lambda path: shutil.copyfile(hf_hub_download(repo, file), path)


def text_encoder(repo: str, load: Any = transformers.AutoModel, **options: str) -> Export:
    def export(path: Path) -> None:
        model = Call(
            load.from_pretrained(repo, **options), lambda m, ids, mask: m(input_ids=ids, attention_mask=mask)[0]
        )
        axes = {0: Dim("batch", min=1, max=64), 1: Dim("seq", min=1, max=512)}
        save(
            model,
            {"input_ids": tokens(2, 9), "attention_mask": ones(2, 9)},
            {"input_ids": axes, "attention_mask": axes},
            ["output"],
            path,
        )

    return export


def decoder(repo: str) -> Export:
    """One graph for both the prompt (past = 0) and each later token (seq = 1)."""

    def step(model: Any, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        out = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache, logits_to_keep=1)
        return out.logits, *[t for layer in out.past_key_values.layers for t in (layer.keys, layer.values)]

    def export(path: Path) -> None:
        model = transformers.AutoModelForCausalLM.from_pretrained(repo, dtype=torch.float32)
        config = model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = config.hidden_size // config.num_attention_heads
        names = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
        batch, seq = Dim("batch"), Dim("seq")
        inputs = {
            "input_ids": tokens(2, 3),
            "attention_mask": ones(2, 8),
            "position_ids": torch.arange(5, 8).repeat(2, 1),
        }
        axes = {
            "input_ids": {0: batch, 1: seq},
            "attention_mask": {0: batch, 1: Dim("total")},
            "position_ids": {0: batch, 1: seq},
        }
        past = Dim("past")
        for name in names:
            inputs[f"past_key_values.{name}"] = torch.randn(2, heads, 5, width)
            axes[f"past_key_values.{name}"] = {0: batch, 2: past}
        save(Call(model, step), inputs, axes, ["logits"] + [f"present.{name}" for name in names], path)

    return export


def t5_decoder(repo: str) -> Export:
    def step(model: Any, ids: Any, encoded: Any, mask: Any) -> Any:
        return model(decoder_input_ids=ids, encoder_outputs=(encoded,), attention_mask=mask, use_cache=False).logits

    def export(path: Path) -> None:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(repo, attn_implementation="eager")
        batch, source = Dim("batch"), Dim("source")
        save(
            Call(model, step),
            {
                "input_ids": tokens(2, 5),
                "encoder_hidden_states": torch.randn(2, 9, model.config.d_model),
                "encoder_attention_mask": ones(2, 9),
            },
            {
                "input_ids": {0: batch, 1: Dim("seq")},
                "encoder_hidden_states": {0: batch, 1: source},
                "encoder_attention_mask": {0: batch, 1: source},
            },
            ["logits"],
            path,
        )

    return export


def image_model(name: str) -> Export:
    def export(path: Path) -> None:
        axes = {0: Dim("batch"), 2: Dim("height"), 3: Dim("width")}
        model = Call(timm.create_model(name, pretrained=True), lambda m, x: m(x))
        save(model, {"image": torch.randn(2, 3, 224, 256)}, {"image": axes}, ["logits"], path)

    return export


def vit(repo: str) -> Export:
    def export(path: Path) -> None:
        model = Call(
            transformers.AutoModelForImageClassification.from_pretrained(repo), lambda m, x: m(pixel_values=x).logits
        )
        save(model, {"image": torch.randn(2, 3, 224, 224)}, {"image": {0: Dim("batch")}}, ["logits"], path)

    return export


MODELS = {
    "minilm": published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "bert": text_encoder("google-bert/bert-base-uncased"),
    "t5-encoder": text_encoder("google-t5/t5-small", transformers.T5EncoderModel, attn_implementation="eager"),
    "t5-decoder": t5_decoder("google-t5/t5-small"),
    "gpt2": decoder("openai-community/gpt2"),
    "smollm2": decoder("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "resnet18": image_model("resnet18.a1_in1k"),
    "resnet50": image_model("resnet50.a1_in1k"),
    "mobilenetv2": image_model("mobilenetv2_100.ra_in1k"),
    "vit": vit("google/vit-base-patch16-224"),
    "piper": published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


if __name__ == "__main__":
    target = Path(sys.argv[2])
    target.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    MODELS[sys.argv[1]](target)
