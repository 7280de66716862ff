"""What a model of the Llama family is, as its config.json says."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "qwen3_moe")
QKV = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
OUT = "self_attn.o_proj"
MLP = ("mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")
# A checkpoint has a matrix for each expert, with its number in the braces. On the device, they are stacked.
EXPERTS = ("mlp.experts.{}.gate_proj", "mlp.experts.{}.up_proj", "mlp.experts.{}.down_proj")
ROUTER = "mlp.gate.weight"
EMBEDDING, FINAL_NORM, HEAD = "model.embed_tokens.weight", "model.norm.weight", "lm_head.weight"
_TYPES = {"bfloat16": "bf16", "float16": "f16"}


@dataclass(frozen=True, kw_only=True)
class Experts:
    count: int
    per_token: int
    # Whether a token's weights for them add up to 1.
    renormalizes: bool


@dataclass(frozen=True, kw_only=True)
class Settings:
    vocabulary: int
    width: int
    mlp_width: int
    heads: int
    key_heads: int
    head_size: int
    # For each layer, how many keys a query sees, or None for all.
    windows: tuple[int | None, ...]
    # In radians a position, for each pair of a head's numbers.
    frequencies: tuple[float, ...]
    epsilon: float
    # The most tokens of a text that it was trained for.
    context: int
    # The products that have a bias.
    biased: tuple[str, ...]
    normalizes_heads: bool
    # Whether the embedding is the output head too.
    is_tied: bool
    dtype: str
    # Each is an MLP of `mlp_width`.
    experts: Experts | None = None

    @staticmethod
    def from_config(config: Mapping[str, Any]) -> "Settings":
        """A ValueError names any feature that cannot be run. Absent keys have the defaults of `transformers`."""
        _refuse_other_networks(config)
        kind, width = config["model_type"], _count(config, "hidden_size")
        heads = _count(config, "num_attention_heads")
        key_heads = _count(config, "num_key_value_heads", heads)
        head_size = _count(config, "head_dim", 128 if kind == "qwen3" else width // heads)
        if heads % key_heads:
            raise ValueError(f"num_key_value_heads is {key_heads}, which does not divide the {heads} attention heads")
        if head_size % 2:
            raise ValueError(f"head_dim is {head_size}, but rotary embedding needs an even number")
        biased: tuple[str, ...] = (*QKV, OUT) if kind != "mistral" and _flag(config, "attention_bias") else ()
        biased += MLP if kind == "llama" and _flag(config, "mlp_bias") else ()
        experts = _experts(config) if kind == "qwen3_moe" else None
        return Settings(
            vocabulary=_count(config, "vocab_size"),
            width=width,
            mlp_width=_count(config, "moe_intermediate_size" if experts else "intermediate_size"),
            heads=heads,
            key_heads=key_heads,
            head_size=head_size,
            windows=_windows(config),
            frequencies=_frequencies(config, head_size),
            epsilon=_positive(config, "rms_norm_eps", 1e-6),
            context=_count(config, "max_position_embeddings", 2048 if kind == "llama" else 32768),
            biased=QKV if kind == "qwen2" else biased,
            normalizes_heads=kind.startswith("qwen3"),
            is_tied=_flag(config, "tie_word_embeddings"),
            dtype=_TYPES.get(str(config.get("dtype") or config.get("torch_dtype")), "f32"),
            experts=experts,
        )

    def layer_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each layer's tensors, by their names after `model.layers.N.`."""
        width, queries, keys = self.width, self.heads * self.head_size, self.key_heads * self.head_size
        names, stack = (EXPERTS, (self.experts.count,)) if self.experts else (MLP, ())
        inward, outward = (*stack, self.mlp_width, width), (*stack, width, self.mlp_width)
        matrices = [(queries, width), (keys, width), (keys, width), (width, queries), inward, inward, outward]
        weights: dict[str, tuple[int, ...]] = dict(zip((*QKV, OUT, *names), matrices, strict=True))
        weights |= dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (width,))
        if self.normalizes_heads:
            weights |= dict.fromkeys(["self_attn.q_norm", "self_attn.k_norm"], (self.head_size,))
        shapes = {f"{name}.weight": shape for name, shape in weights.items()}
        shapes |= {f"{name}.bias": weights[name][:1] for name in self.biased}
        return shapes | {ROUTER: (*stack, width)} if self.experts else shapes

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of every tensor that the model reads, by its name in a checkpoint."""
        shapes = {EMBEDDING: (self.vocabulary, self.width), FINAL_NORM: (self.width,)}
        for layer, (name, shape) in itertools.product(range(len(self.windows)), self.layer_shapes().items()):
            count = shape[0] if len(shape) == 3 else 1
            shapes |= {in_layer(layer, name.format(expert)): shape[-2:] for expert in range(count)}
        return shapes if self.is_tied else shapes | {HEAD: (self.vocabulary, self.width)}


def in_layer(layer: int, name: str) -> str:
    return f"model.layers.{layer}.{name}"


def _refuse_other_networks(config: Mapping[str, Any]) -> None:
    if (kind := config.get("model_type")) not in MODEL_TYPES:
        raise ValueError(f"model_type {kind!r} is not supported, only {', '.join(MODEL_TYPES)}")
    for name in config.get("architectures") or ():
        if not str(name).endswith("ForCausalLM"):
            raise ValueError(f"the architecture {name} is not supported: it is no causal language model")
    if config.get("quantization_config") or config.get("quantization"):
        raise ValueError("quantization_config is not supported: take the checkpoint with unquantized weights")
    if (activation := config.get("hidden_act", "silu")) not in ("silu", "swish"):
        raise ValueError(f"hidden_act {activation!r} is not supported, only silu")
    if _flag(config, "rope_interleaved"):
        raise ValueError("rope_interleaved is not supported")


def _experts(config: Mapping[str, Any]) -> Experts:
    if config.get("mlp_only_layers") or _count(config, "decoder_sparse_step", 1) != 1:
        raise ValueError("mlp_only_layers and decoder_sparse_step are not supported: every layer must have experts")
    count = _count(config, "num_local_experts" if "num_local_experts" in config else "num_experts")
    if (per_token := _count(config, "num_experts_per_tok")) > count:
        raise ValueError(f"num_experts_per_tok is {per_token}, but there are only {count} experts")
    return Experts(count=count, per_token=per_token, renormalizes=_flag(config, "norm_topk_prob"))


def _windows(config: Mapping[str, Any]) -> tuple[int | None, ...]:
    layers, kind = _count(config, "num_hidden_layers"), config["model_type"]
    slides = kind == "mistral" or kind != "llama" and _flag(config, "use_sliding_window")
    has_window = slides and config.get("sliding_window", 4096) is not None
    window = _count(config, "sliding_window", 4096) if has_window else None
    first_sliding = _count(config, "max_window_layers", 28, least=0) if kind in ("qwen2", "qwen3") else 0
    usual = ["full_attention" if layer < first_sliding else "sliding_attention" for layer in range(layers)]
    types = config.get("layer_types") or usual
    if not isinstance(types, list) or len(types) != layers:
        raise ValueError(f"layer_types is not a list of the {layers} that num_hidden_layers asks for")
    for each in types:
        if each not in ("full_attention", "sliding_attention"):
            raise ValueError(f"layer_types has {each!r}, but only full_attention and sliding_attention are supported")
    return tuple(window if each == "sliding_attention" else None for each in types)


def _frequencies(config: Mapping[str, Any], head_size: int) -> tuple[float, ...]:
    key = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
    own = config.get(key) or {}
    if not isinstance(own, dict) or any(isinstance(each, dict) for each in own.values()):
        raise ValueError(f"{key} is {own!r}, but only one set of parameters for all layers is supported")
    rope = {**config, **own}
    if (share := _positive(rope, "partial_rotary_factor", 1)) != 1:
        raise ValueError(f"partial_rotary_factor {share} is not supported: whole heads are rotated")
    base, kind = _positive(rope, "rope_theta", 10000), own.get("rope_type") or own.get("type") or "default"
    plain = [base ** (-pair / head_size) for pair in range(0, head_size, 2)]
    if kind == "default":
        return tuple(plain)
    if kind not in ("linear", "llama3"):
        raise ValueError(f"the rope type {kind!r} of {key} is not supported, only default, linear and llama3")
    factor = _positive(rope, "factor")
    if kind == "linear":
        return tuple(each / factor for each in plain)
    # A wave that turned often in the original context is kept, one that turned seldom is slowed, and the rest blend.
    low, high = _positive(rope, "low_freq_factor"), _positive(rope, "high_freq_factor")
    if high <= low:
        raise ValueError(f"high_freq_factor is {high}, but must be above the low_freq_factor of {low}")
    turns = [each * _count(rope, "original_max_position_embeddings") / math.tau for each in plain]
    kept = [min(max((each - low) / (high - low), 0), 1) for each in turns]
    return tuple(each * (share + (1 - share) / factor) for each, share in zip(plain, kept, strict=True))


def _setting(config: Mapping[str, Any], key: str, default: object) -> Any:
    if config.get(key) is None and default is None:
        raise ValueError(f"{key} is missing")
    return default if config.get(key) is None else config[key]


def _count(config: Mapping[str, Any], key: str, default: int | None = None, least: int = 1) -> int:
    value = _setting(config, key, default)
    if type(value) not in (int, float) or value < least or value % 1:
        raise ValueError(f"{key} is {value!r}, but must be a whole number of at least {least}")
    return int(value)


def _positive(config: Mapping[str, Any], key: str, default: float | None = None) -> float:
    value = _setting(config, key, default)
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f"{key} is {value!r}, but must be a positive number")
    return float(value)


def _flag(config: Mapping[str, Any], key: str) -> bool:
    value = _setting(config, key, False)
    if not isinstance(value, bool):
        raise ValueError(f"{key} is {value!r}, but must be true or false")  # noqa: TRY004  The fault is in a file.
    return value
