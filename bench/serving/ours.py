"""anyDNN's side of the rows."""

from functools import cache, lru_cache, partial

import numpy as np

from anydnn import Desc, Engine, Stream, Tensor, primitives
from anydnn.graph import Execution, Graph, Program
from anydnn.models.experts import add_experts
from anydnn.models.llama import Llama, Settings, pages_for

from ..timing import Runner
from .models import EPSILON, ROPE_BASE, Array, Dense, Mixture, Texts, mixture_inputs
from .work import MOST_STEPS, STEPS, Work

# Of every timed model, so that rows can share one.
CAPACITY = 4608


@cache
def stream() -> Stream:
    return Stream(Engine())


def copy(size: int) -> Runner:
    source, target = (Tensor(stream(), Desc((size // 4,), "f32"), usm=True) for _ in range(2))
    reorder = primitives.reorder(stream().engine, source.desc, target.desc)
    return Runner([reorder.bind(stream(), src=source, dst=target)], stream().wait)


def checkpoint(model: Dense) -> tuple[Settings, dict[str, Array]]:
    config = {
        "model_type": "llama",
        "num_hidden_layers": model.layers,
        "hidden_size": model.width,
        "num_attention_heads": model.heads,
        "num_key_value_heads": model.key_heads,
        "head_dim": model.head_size,
        "intermediate_size": model.hidden,
        "vocab_size": model.vocabulary,
        "tie_word_embeddings": model.is_head_tied,
        "rope_theta": ROPE_BASE,
        "rms_norm_eps": EPSILON,
    }
    arrays = model.outer_weights()
    for layer in range(model.layers):
        arrays |= {f"model.layers.{layer}.{name}": array for name, array in model.layer_weights().items()}
    return Settings.from_config(config), {f"{name}.weight": array for name, array in arrays.items()}


@lru_cache(maxsize=1)
def _shared(model: Dense) -> Llama:
    """For one text, in bf16."""
    return Llama(stream(), *checkpoint(model), "bf16", capacity=CAPACITY)


def decode(model: Dense, prompts: Texts, weights: str) -> Work:
    if len(prompts) == 1 and weights == "bf16":
        llama = _shared(model)
    else:
        llama = Llama(
            stream(),
            *checkpoint(model),
            "bf16",
            capacity=CAPACITY,
            batch=len(prompts),
            weights=None if weights == "bf16" else weights,
            pages=sum(pages_for(len(prompt) + MOST_STEPS) for prompt in prompts),
        )
    llama.prefill(prompts, 1 + MOST_STEPS)
    texts = [[*prompt, token] for prompt, token in zip(prompts, llama.tokens(), strict=True)]
    llama.step()
    return Work(Runner([llama.step] * STEPS, stream().wait), llama.logits(), texts=texts)


def unquantized_decode(model: Dense, texts: Texts) -> Work:
    """The peer of quantized weights. Its result comes from a prefill, since a step cannot be told its token."""
    llama = _shared(model)
    llama.prefill(texts, MOST_STEPS)
    return Work(Runner([llama.step] * STEPS, stream().wait), llama.logits())


def prefill(model: Dense, prompt: list[int]) -> Work:
    llama = _shared(model)
    launch = partial(llama.prefill, [prompt], 1)
    launch()
    return Work(Runner([launch], stream().wait), llama.logits())


def _uploaded(array: Array) -> Tensor:
    return Tensor.from_numpy(stream(), array, usm=True)


@lru_cache(maxsize=1)
def _mixture_weights(model: Mixture) -> list[list[Tensor]]:
    first = [_uploaded(each) for each in (model.router(), *model.projections())]
    return [first, *([each.to(each.desc) for each in first] for _ in range(model.layers - 1))]


def experts(model: Mixture, tokens: int) -> Work:
    inputs = [_uploaded(each) for each in mixture_inputs(model, tokens)]
    outputs = [Tensor(stream(), each.desc, usm=True) for each in inputs]
    graph, layers = Graph(stream().engine), _mixture_weights(model)
    x, router, gate, up, down = edges = [graph.edge("bf16", each.shape) for each in (inputs[0], *layers[0])]
    edges.append(add_experts(graph, x, router, gate, up, down, model.top))
    program = Program(stream(), graph)
    executions: list[Execution] = []
    for source, weights, target in zip(inputs, layers, outputs, strict=True):
        executions += program.bind(dict(zip(edges, [source, *weights, target], strict=True)))

    def launch() -> None:
        for execution in executions:
            execution()

    launch()
    result = np.stack([each.numpy() for each in outputs]).astype(np.float32)
    return Work(Runner([launch], stream().wait, repeats=model.layers), result)
