"""Converts five public models to f16, beside ONNX Runtime's converter, and prints their sizes and errors.

    python benchmarks/precision_models.py fetch FOLDER      # also needs torch, transformers and onnxscript
    python benchmarks/precision_models.py measure FOLDER [MODEL ...]
    python benchmarks/precision_models.py finite FOLDER     # Kokoro on 50 seeded inputs

Each model is converted without samples (Flan-T5 also with two of its five), and run
in true f16 arithmetic and on ONNX Runtime's CPU provider.
"""

import argparse
import itertools
import json
import os
import shutil
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MINILM = "Xenova/all-MiniLM-L6-v2"
T5S = {"t5": "google-t5/t5-small", "flan": "google/flan-t5-small"}
MODELS = ("kokoro", "piper", "minilm", *T5S)
AUDIO = ("kokoro", "piper")

PHONEMES = ["həlˈoʊ wˈɜːld.", "ɡʊd mˈɔːɹnɪŋ.", "θˈæŋk juː.", "sˈiː juː sˈuːn.", "haʊ ɑːɹ juː?"]  # noqa: RUF001
SENTENCES = [
    "The house is wonderful, and the garden behind it is even better.",
    "A kernel is checked against a reference before it is timed.",
    "It rained for three days, so the match was moved to Sunday.",
    "Please send the invoice to the address below by the end of the month.",
    "How many moons does Jupiter have?",
]


def fetch(folder: Path) -> None:
    """Downloads or exports the models, and saves five samples for each."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    folder.mkdir(parents=True, exist_ok=True)
    files = {"kokoro": (KOKORO, "onnx/model.onnx"), "piper": PIPER, "minilm": (MINILM, "onnx/model.onnx")}
    for name, file in files.items():
        shutil.copyfile(hf_hub_download(*file), folder / f"{name}.onnx")
    kokoro = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_bytes())["model"]["vocab"]
    piper = json.loads(Path(hf_hub_download(PIPER[0], f"{PIPER[1]}.json")).read_bytes())["phoneme_id_map"]
    minilm = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    minilm.no_padding()
    for seed, (phonemes, sentence) in enumerate(zip(PHONEMES, SENTENCES, strict=True)):
        spaced = np.array([[piper[it][0] for it in "_".join(f"^{phonemes}$")]])
        words = np.array([minilm.encode(sentence).ids])
        samples = {
            "kokoro": speaking_sample(folder / "kokoro.onnx", [kokoro[it] for it in phonemes], 100 * seed),
            "piper": {"input": spaced, "input_lengths": [spaced.size], "scales": np.float32([0.667, 1, 0.333])},
            "minilm": {"input_ids": words, "attention_mask": np.ones_like(words), "token_type_ids": 0 * words},
        }
        for name, sample in samples.items():
            np.savez(folder / f"{name}-{seed}.npz", **sample)
    for name in T5S:
        export_t5(folder, name)


def export_t5(folder: Path, name: str) -> None:
    """Exports encoder and decoder as one graph. A sample is an English sentence and the model's translation."""
    import torch
    from transformers import AutoTokenizer, T5ForConditionalGeneration

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = T5ForConditionalGeneration.from_pretrained(T5S[name], attn_implementation="eager")

        def forward(self, input_ids: torch.Tensor, decoder_input_ids: torch.Tensor) -> torch.Tensor:
            return self.model(input_ids, decoder_input_ids=decoder_input_ids, use_cache=False).logits

    translator, tokenizer = Logits().eval(), AutoTokenizer.from_pretrained(T5S[name])
    for number, sentence in enumerate(SENTENCES):
        english = torch.tensor([tokenizer(f"translate English to German: {sentence}").input_ids])
        german = translator.model.generate(english, max_new_tokens=32)
        np.savez(folder / f"{name}-{number}.npz", input_ids=english.numpy(), decoder_input_ids=german.numpy())
    torch.onnx.export(
        translator,
        (english, german),
        folder / f"{name}.onnx",
        input_names=["input_ids", "decoder_input_ids"],
        output_names=["logits"],
        dynamic_shapes=({1: torch.export.Dim.DYNAMIC}, {1: torch.export.Dim.DYNAMIC}),
        opset_version=18,
        external_data=False,
    )


def kokoro_sample(tokens: list[int], seed: int, spread: float) -> dict[str, np.ndarray]:
    """The voice is a random style vector."""
    style = np.random.default_rng(seed).normal(0, spread, (1, 256)).astype(np.float32)
    return {"input_ids": np.array([[0, *tokens, 0]]), "style": style, "speed": np.ones(1, np.float32)}


def speaking_sample(model: Path, tokens: list[int], first_seed: int) -> dict[str, np.ndarray]:
    """Most random voices drive the f32 model far past full scale. This takes the first that stays within it."""
    samples = (kokoro_sample(tokens, seed, spread=0.2) for seed in itertools.count(first_seed))
    return next(sample for sample in samples if np.abs(on_cpu_provider(model, [sample])[0]).max() <= 1)


def on_cpu_provider(path: Path, samples: list[dict[str, np.ndarray]]) -> list[np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options)
    return [session.run(None, sample)[0] for sample in samples]


def convert_with_onnx_runtime(source: Path, target: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = convert_float_to_float16(onnx.load(source), keep_io_types=True)
    OnnxModel(model).remove_cascaded_cast_nodes()
    OnnxModel.graph_topological_sort(model.graph)
    onnx.save(model, target)


def measure(folder: Path, names: list[str]) -> None:
    from workbench import precision

    def error(name: str, exact: np.ndarray, rounded: np.ndarray) -> float:
        if name in AUDIO:
            return precision.spectral_error(exact, rounded)
        return float(np.abs(exact - rounded).max() / np.abs(exact).max())

    def run(path: Path, sample: dict[str, np.ndarray]) -> np.ndarray:
        return next(iter(precision.evaluate(path, sample).values()))

    for name in names or MODELS:
        source = folder / f"{name}.onnx"
        samples = [dict(np.load(path)) for path in sorted(folder.glob(f"{name}-*.npz"))]
        exact = [run(source, sample) for sample in samples]
        print(
            f"{name}: {source.stat().st_size / 1e6:.0f} MB, largest output {max(np.abs(it).max() for it in exact):.3g}"
        )
        if name == "kokoro":
            nudged = [run(source, {**sample, "style": sample["style"] * (1 + 1e-6)}) for sample in samples]
            errors = [error(name, a, b) for a, b in zip(exact, nudged, strict=True)]
            print("  f32, with the style changed by one part in a million: errors", *(f"{it:.2g}" for it in errors))
        converters = {"workbench": precision.convert_file, "ONNX Runtime": convert_with_onnx_runtime}
        if name == "flan":
            converters["workbench, with two samples"] = partial(precision.convert_file, inputs=samples[:2])
        for converter, convert in converters.items():
            with tempfile.TemporaryDirectory() as scratch:
                convert(source, target := Path(scratch) / "f16.onnx")
                print(f"  {converter}: {target.stat().st_size / source.stat().st_size:.2%} of the size")
                runs = {
                    "true f16": [run(target, it) for it in samples],
                    "CPU provider": on_cpu_provider(target, samples),
                }
            for way, results in runs.items():
                line = f"    {way}: finite on {sum(np.isfinite(it).all() for it in results)} of {len(results)}"
                if (name, way) != ("piper", "CPU provider"):  # there it draws other random numbers
                    errors = [error(name, a, b) for a, b in zip(exact, results, strict=True) if a.shape == b.shape]
                    line += f", same shape on {len(errors)}, errors " + " ".join(f"{it:.2g}" for it in errors)
                print(line, flush=True)


def finite(folder: Path) -> None:
    from workbench import precision

    samples = [
        kokoro_sample(np.random.default_rng(seed).integers(43, 69, 3 + seed % 8).tolist(), seed, spread)
        for seed, spread in enumerate([0.02, 0.05, 0.1, 0.2, 0.3] * 10)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        precision.convert_file(source := folder / "kokoro.onnx", target := Path(scratch) / "f16.onnx")
        runs = {
            "f32": lambda: on_cpu_provider(source, samples),
            "f16, CPU provider": lambda: on_cpu_provider(target, samples),
            "true f16": lambda: [precision.evaluate(target, sample)["waveform"] for sample in samples],
        }
        for way, run in runs.items():
            peaks = np.array([np.abs(wave).max() for wave in run()])
            lost = np.flatnonzero(~np.isfinite(peaks)).tolist()
            print(f"{way}: finite on {len(peaks) - len(lost)} of {len(peaks)}, not on seeds {lost}", end="; ")
            print(f"largest sample {np.nanmax(peaks):.3g}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["fetch", "measure", "finite"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(MODELS)}; by default all")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    warnings.simplefilter("ignore")
    if arguments.step == "measure":
        measure(arguments.folder, arguments.models)
    else:
        {"fetch": fetch, "finite": finite}[arguments.step](arguments.folder)
