"""Names what pictures show, with a ResNet-18 that takes each one at its own shape.

pip install torch onnxscript timm pillow
python examples/classify_images.py cat.jpg street.png
"""

import argparse
from pathlib import Path

import gamut
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, ImageNetInfo

SMALLEST, LARGEST = 64, 448


def compile_model(output: Path) -> None:
    import timm
    import torch

    module = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    height, width = (torch.export.Dim(name, min=SMALLEST, max=LARGEST) for name in ("height", "width"))
    example = torch.zeros(1, 3, 224, 224)
    model = gamut.from_torch(module, example, dynamic_shapes=[{2: height, 3: width}], output_names=["logits"])
    gamut.compile(model, output)


def read_picture(path: Path) -> NDArray[np.float32]:
    """Upright, and scaled only as far as it takes to fit the ranges."""
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    picture.thumbnail((LARGEST, LARGEST))
    picture = picture.resize([max(side, SMALLEST) for side in picture.size])
    pixels = (np.asarray(picture) / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD
    return np.asarray(pixels.transpose(2, 0, 1)[None], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--model", type=Path, default=Path("resnet18.gamut"), help="compiled if it is missing")
    options = parser.parse_args()

    if not options.model.exists():
        compile_model(options.model)
    session, labels = gamut.load(options.model), ImageNetInfo()
    for path in options.pictures:
        pixels = read_picture(path)
        [logits] = session.run({"x": pixels})["logits"]
        chances = np.exp(logits - logits.max())
        best = (
            f"{labels.index_to_description(i).split(',')[0]} {chances[i] / chances.sum():.0%}"
            for i in np.argsort(-logits)[:3]
        )
        print(f"{path} at {pixels.shape[3]}x{pixels.shape[2]}: {', '.join(best)}")


if __name__ == "__main__":
    main()
