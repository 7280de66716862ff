"""Tiny seeded checkpoints, and the Llama family in float64 with no cache. It shares no code with anydnn.models."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

# All have the same sizes, and so share their kernels. Only 64 divides the MLP's width, of int4's groups.
LLAMA = {
    "model_type": "llama",
    "vocab_size": 200,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": False,
    "rope_theta": 1000.0,
}
LLAMA3_ROPE = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
SLIDING = {"use_sliding_window": True, "sliding_window": 24}
EXPERTS = {"model_type": "qwen3_moe", "intermediate_size": 64, "moe_intermediate_size": 192, "num_experts_per_tok": 2}
CONFIGS = {
    "llama": LLAMA,
    "llama3": {**LLAMA, "rope_scaling": {"rope_type": "llama3", **LLAMA3_ROPE}, "tie_word_embeddings": True},
    "biased": {**LLAMA, "attention_bias": True, "mlp_bias": True, "rope_scaling": {"type": "linear", "factor": 2.0}},
    "mistral": {**LLAMA, "model_type": "mistral", "sliding_window": 24},
    "qwen2": {**LLAMA, "model_type": "qwen2", **SLIDING, "max_window_layers": 2},
    "qwen3": {
        **{key: value for key, value in LLAMA.items() if key != "rope_theta"},
        **SLIDING,
        "model_type": "qwen3",
        "num_attention_heads": 6,
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
    },
    "moe": {**LLAMA, **EXPERTS, "num_experts": 5, "norm_topk_prob": True},
    "moe as it is": {**LLAMA, **EXPERTS, **SLIDING, "num_local_experts": 5},
}


def seeded_arrays(config, dtype=ml_dtypes.bfloat16):
    rng, arrays = np.random.default_rng(1), {}
    kind, width, size = (config[key] for key in ("model_type", "hidden_size", "head_dim"))
    inner = config.get("moe_intermediate_size", config["intermediate_size"])
    experts = config.get("num_experts", config.get("num_local_experts", 0))
    queries, keys = config["num_attention_heads"] * size, config["num_key_value_heads"] * size

    def linear(name, outputs, inputs, has_bias=False):
        arrays[f"{name}.weight"] = rng.normal(0, inputs**-0.5, (outputs, inputs))
        if has_bias:
            arrays[f"{name}.bias"] = rng.normal(0, 0.3, outputs)

    def norm(name, count):
        arrays[f"{name}.weight"] = rng.uniform(0.5, 1.5, count)

    linear("model.embed_tokens", config["vocab_size"], width)
    norm("model.norm", width)
    if not config["tie_word_embeddings"]:
        linear("lm_head", config["vocab_size"], width)
    for layer in (f"model.layers.{number}" for number in range(config["num_hidden_layers"])):
        for name, outputs in [("q", queries), ("k", keys), ("v", keys)]:
            linear(f"{layer}.self_attn.{name}_proj", outputs, width, kind == "qwen2" or config.get("attention_bias"))
        linear(f"{layer}.self_attn.o_proj", width, queries, config.get("attention_bias"))
        if experts:
            linear(f"{layer}.mlp.gate", experts, width)
        for mlp in [f"mlp.experts.{expert}" for expert in range(experts)] or ["mlp"]:
            for name, shape in [("gate", (inner, width)), ("up", (inner, width)), ("down", (width, inner))]:
                linear(f"{layer}.{mlp}.{name}_proj", *shape, config.get("mlp_bias"))
        for name in ("input_layernorm", "post_attention_layernorm"):
            norm(f"{layer}.{name}", width)
        for name in ("q_norm", "k_norm") if "qwen3" in kind else ():
            norm(f"{layer}.self_attn.{name}", size)
    return {name: array.astype(dtype) for name, array in arrays.items()}


def write_checkpoint(folder, config, arrays, shards=1):
    (folder / "config.json").write_text(json.dumps(config))
    files = [f"model-{shard + 1:05}-of-{shards:05}.safetensors" for shard in range(shards)]
    homes = {name: files[index % shards] if shards > 1 else "model.safetensors" for index, name in enumerate(arrays)}
    for file in set(homes.values()):
        save_file({name: arrays[name] for name in arrays if homes[name] == file}, folder / file, {"format": "pt"})
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    return folder


def _frequencies(config):
    rope = config.get("rope_parameters") or {"rope_theta": config["rope_theta"], **(config.get("rope_scaling") or {})}
    plain = rope["rope_theta"] ** -np.linspace(0, 1, config["head_dim"] // 2, endpoint=False)
    if rope.get("rope_type") != "llama3":
        return plain / rope.get("factor", 1)
    turns = rope["original_max_position_embeddings"] * plain / (2 * np.pi)
    return plain * np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])


def _window(config, layer):
    if "layer_types" in config:
        slides = config["layer_types"][layer] == "sliding_attention"
    else:
        slides = "sliding_window" in config and layer >= config.get("max_window_layers", 0)
    return config["sliding_window"] if slides else np.inf


def textbook_logits(config, arrays, tokens):
    """For every position at once."""
    count, size = len(tokens), config["head_dim"]
    turns = np.exp(1j * np.outer(np.arange(count), _frequencies(config)))
    distances = np.subtract.outer(np.arange(count), np.arange(count))

    def stored(name):
        return np.asarray(arrays[name], np.float64)

    def normalized(name, x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + config["rms_norm_eps"]) * stored(f"{name}.weight")

    def linear(name, x):
        return x @ stored(f"{name}.weight").T + (stored(f"{name}.bias") if f"{name}.bias" in arrays else 0)

    def heads(name, x):
        y = linear(f"{name}_proj", x).reshape(count, -1, size).swapaxes(0, 1)
        y = normalized(f"{name}_norm", y) if f"{name}_norm.weight" in arrays else y
        return y.repeat(config["num_attention_heads"] // len(y), axis=0)

    def rotated(x):
        return (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns

    def mlp(name, x):
        gate, up = (linear(f"{name}.{part}_proj", x) for part in ("gate", "up"))
        return linear(f"{name}.down_proj", gate / (1 + np.exp(-gate)) * up)

    def mixture(name, x):
        odds = np.exp(linear(f"{name}.gate", x))
        chosen = odds * (odds >= np.sort(odds)[:, [-config["num_experts_per_tok"]]])
        shares = chosen / (chosen if config.get("norm_topk_prob") else odds).sum(1, keepdims=True)
        return sum(share[:, None] * mlp(f"{name}.experts.{expert}", x) for expert, share in enumerate(shares.T))

    x = stored("model.embed_tokens.weight")[tokens]
    for number in range(config["num_hidden_layers"]):
        layer = f"model.layers.{number}"
        normal = normalized(f"{layer}.input_layernorm", x)
        query, key, value = (heads(f"{layer}.self_attn.{name}", normal) for name in "qkv")
        scores = (rotated(query) @ rotated(key).conj().swapaxes(1, 2)).real / np.sqrt(size)
        raised = np.exp(np.where((distances >= 0) & (distances < _window(config, number)), scores, -np.inf))
        mixed = raised / raised.sum(-1, keepdims=True) @ value
        x = x + linear(f"{layer}.self_attn.o_proj", mixed.swapaxes(0, 1).reshape(count, -1))
        normal = normalized(f"{layer}.post_attention_layernorm", x)
        x = x + (mixture if "num_experts_per_tok" in config else mlp)(f"{layer}.mlp", normal)
    return linear("lm_head" if "lm_head.weight" in arrays else "model.embed_tokens", normalized("model.norm", x))
