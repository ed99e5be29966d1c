"""Train a well-known model on random data. It is built from its configuration, so nothing is downloaded.

This is an ordinary training script, which knows nothing of xbackend. Each switch makes one finding's change.
It needs transformers, and torchvision for ResNet-50.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch

MODELS = ("gpt2", "bert", "vit", "resnet50", "llama")
# Large enough that an H100, and not its host, sets the pace.
_BATCHES = {"gpt2": 12, "bert": 96, "vit": 160, "resnet50": 256, "llama": 8}
_LENGTHS = {"gpt2": 1024, "bert": 256, "llama": 1024}
_CLASSES = 1000


def parse(args: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", choices=MODELS)
    add("--steps", type=int, default=100)
    add("--batch", type=int)
    add("--length", type=int, help="a language model's tokens in each sequence")
    add("--layers", type=int, help="a transformer with fewer layers")
    add("--compile", nargs="?", const="default", metavar="MODE", help="torch.compile the model")
    add("--compile-class", metavar="NAME", help="torch.compile each module of this class")
    add("--cuda-graph", action="store_true", help="replay the forward and backward passes")
    add("--pad-vocabulary", action="store_true", help="to a multiple of 64")
    add("--fused-optimizer", action="store_true")
    add("--channels-last", action="store_true")
    add("--bfloat16-weights", action="store_true", help="and no autocast")
    add("--attention", choices=["sdpa", "eager"], default="sdpa")
    add("--turns", metavar="DIR", help="take turns with the scripts that share the locks in this folder")
    return parser.parse_args(args)


def language_model(options: argparse.Namespace, batch: int) -> tuple[Any, dict[str, Any]]:
    import transformers

    if options.model == "gpt2":
        config, build = transformers.GPT2Config(), transformers.GPT2LMHeadModel
    elif options.model == "bert":
        config, build = transformers.BertConfig(), transformers.BertForMaskedLM
    else:
        sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 8}
        config = transformers.LlamaConfig(**sizes, num_attention_heads=16, num_key_value_heads=4)
        build = transformers.LlamaForCausalLM
    tokens = torch.randint(
        config.vocab_size, (batch, options.length or _LENGTHS[options.model]), device="cuda"
    )
    if options.pad_vocabulary:
        config.vocab_size += -config.vocab_size % 64
    config.use_cache = False
    return build(configured(config, options)), {"input_ids": tokens, "labels": tokens}


def configured(config: Any, options: argparse.Namespace) -> Any:
    config.num_hidden_layers = options.layers or config.num_hidden_layers
    config._attn_implementation = options.attention
    return config


def image_model(options: argparse.Namespace) -> Any:
    if options.model == "resnet50":
        import torchvision

        return torchvision.models.resnet50()
    import transformers

    return transformers.ViTForImageClassification(
        configured(transformers.ViTConfig(num_labels=_CLASSES), options)
    )


def training_step(options: argparse.Namespace) -> Callable[[], None]:
    torch.manual_seed(0)
    batch, is_language = options.batch or _BATCHES[options.model], options.model in _LENGTHS
    dtype = torch.bfloat16 if options.bfloat16_weights else torch.float32
    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    with torch.device("cuda"):
        model, inputs = language_model(options, batch) if is_language else (image_model(options), {})
    model = model.to(dtype, memory_format=layout) if options.channels_last else model.to(dtype)
    if not is_language:
        images = torch.randn(batch, 3, 224, 224, device="cuda", dtype=dtype).contiguous(memory_format=layout)
        labels = torch.randint(_CLASSES, (batch,), device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=options.fused_optimizer or None)
    # The modules of one class may each have their own shapes.
    torch._dynamo.config.recompile_limit = 64
    for module in model.train().modules():
        if type(module).__name__ == options.compile_class:
            module.compile(dynamic=False)
    if options.compile:
        model = torch.compile(model, mode=options.compile)

    def passes() -> None:
        with torch.autocast("cuda", torch.bfloat16, enabled=not options.bfloat16_weights):
            if is_language:
                loss = model(**inputs).loss
            else:
                scores = model(images)
                loss = torch.nn.functional.cross_entropy(getattr(scores, "logits", scores), labels)
        loss.backward()

    def step() -> None:
        passes()
        optimizer.step()
        optimizer.zero_grad()

    graph = cache(lambda: captured(passes, optimizer))

    def replayed_step() -> None:
        # A replay writes its gradients over the last ones.
        graph().replay()
        optimizer.step()

    return replayed_step if options.cuda_graph else step


def captured(passes: Callable[[], None], optimizer: torch.optim.Optimizer) -> torch.cuda.CUDAGraph:
    (stream := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        passes()
    optimizer.zero_grad()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        passes()
    return graph


@contextmanager
def warmed_up(options: argparse.Namespace) -> Iterator[Callable[[], None]]:
    """The step, after its first call."""
    if not options.turns:
        (step := training_step(options))()
        yield step
        return
    from benchmarks.profile.turns import in_turn

    with in_turn(Path(options.turns), options, lambda: training_step(options)) as step:
        yield step


def main() -> None:
    with warmed_up(options := parse()) as step:
        for _ in range(options.steps - 1):
            step()


if __name__ == "__main__":
    main()
