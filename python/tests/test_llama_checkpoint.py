"""What is read from a checkpoint's files, and what is refused."""

import json

import numpy as np
import pytest
from llama_reference import CONFIGS, LLAMA, LLAMA3_ROPE, seeded_arrays, write_checkpoint
from tokenizers import AddedToken, Tokenizer, models, normalizers, processors

from anydnn.models import pretrained
from anydnn.models.llama import Llama, Settings
from anydnn.models.llama_checkpoint import Checkpoint
from anydnn.models.llama_prompts import Prompts

KEY_NAME = "model.layers.1.self_attn.k_proj.weight"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gemma2"}, "model_type 'gemma2' is not supported"),
        ({"model_type": "mixtral"}, "model_type 'mixtral' is not supported"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"hidden_act": "gelu"}, "hidden_act 'gelu'"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "rope type 'yarn' of rope_scaling"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, "rope type 'dynamic' of rope_parameters"),
        ({"rope_parameters": {"full_attention": {}}}, "one set of parameters for all layers"),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor is missing"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor 0.5"),
        ({"rope_parameters": {"partial_rotary_factor": 0.25}}, "partial_rotary_factor 0.25"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"layer_types": ["linear_attention"] * 3}, "layer_types has 'linear_attention'"),
        ({"layer_types": ["full_attention"]}, "layer_types is not a list of the 3"),
        ({**CONFIGS["moe"], "mlp_only_layers": [0]}, "mlp_only_layers"),
        ({**CONFIGS["moe"], "num_experts_per_tok": 6}, "only 5 experts"),
        ({"num_key_value_heads": 3}, "does not divide the 4"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "128"}, "hidden_size is '128'"),
        ({"rms_norm_eps": -1}, "rms_norm_eps is -1"),
        ({"tie_word_embeddings": "false"}, "tie_word_embeddings is 'false'"),
        ({"eos_token_id": "</s>"}, "eos_token_id is '</s>'"),
    ],
)
def test_a_feature_is_refused_by_name_before_any_weights_are_downloaded(monkeypatch, tmp_path, change, cause):
    asked = []
    monkeypatch.setattr(
        pretrained, "snapshot_download", lambda _, allow_patterns: asked.extend(allow_patterns) or tmp_path
    )
    (tmp_path / "config.json").write_text(json.dumps({**LLAMA, **change}))
    with pytest.raises(ValueError, match=cause):
        Checkpoint("someone/model")
    assert "config.json" in asked
    assert not [name for name in asked if name.endswith(".safetensors")]


def test_the_old_and_the_new_spelling_give_one_model():
    old = {**CONFIGS["qwen2"], "torch_dtype": "bfloat16", "rope_scaling": {"type": "llama3", **LLAMA3_ROPE}}
    new = {key: value for key, value in CONFIGS["qwen2"].items() if key not in ("rope_theta", "max_window_layers")}
    new["rope_parameters"] = {"rope_type": "llama3", "rope_theta": old["rope_theta"], **LLAMA3_ROPE}
    new |= {"dtype": "bfloat16", "layer_types": ["full_attention", "full_attention", "sliding_attention"]}
    settings = Settings.from_config(new)
    assert settings == Settings.from_config(old)
    assert (settings.windows, settings.dtype) == ((None, None, 24), "bf16")


@pytest.mark.parametrize(
    "config", [{**CONFIGS["qwen2"], "use_sliding_window": False}, {**CONFIGS["mistral"], "sliding_window": None}]
)
def test_a_window_that_is_switched_off_is_none(config):
    assert Settings.from_config(config).windows == (None,) * 3


def test_both_files_name_tokens_that_end_a_text(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({**LLAMA, "eos_token_id": 2}), "utf-8-sig")
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [5, 7]}))
    assert Checkpoint(tmp_path).ends == {2, 5, 7}


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (None, f"the model has no {KEY_NAME}"),
        (np.zeros((128, 128), np.float32), rf"{KEY_NAME} has the shape \(128, 128\), .* ask for \(64, 128\)"),
        (np.zeros((64, 128), np.int8), f"{KEY_NAME} in .* is I8"),
    ],
)
def test_a_bad_tensor_is_named(stream, tmp_path, array, cause):
    arrays = {name: each for name, each in (seeded_arrays(LLAMA) | {KEY_NAME: array}).items() if each is not None}
    checkpoint = Checkpoint(write_checkpoint(tmp_path, LLAMA, arrays))
    with pytest.raises(ValueError, match=cause):
        Llama(stream, checkpoint.settings, checkpoint.arrays(), "f32", capacity=8)


def test_a_tensor_that_the_settings_leave_out_is_refused_unless_they_imply_it(tmp_path):
    arrays = seeded_arrays(LLAMA) | {"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(16, np.float32)}
    assert KEY_NAME in Checkpoint(write_checkpoint(tmp_path, CONFIGS["llama3"], arrays)).arrays()
    with pytest.raises(ValueError, match=r"_proj\.bias, but the model of config\.json has no such tensor"):
        Checkpoint(write_checkpoint(tmp_path, LLAMA, seeded_arrays(CONFIGS["qwen2"]))).arrays()


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("config.json", None, "has no config.json"),
        ("config.json", b"{", "config.json is not JSON"),
        ("config.json", b"[]", "config.json does not hold a JSON object"),
        ("model.safetensors.index.json", None, r"has no model.safetensors: .* not \.bin"),
        ("model.safetensors.index.json", b"{}", "has no weight_map"),
        ("model-00002-of-00002.safetensors", None, "has no model-00002-of-00002.safetensors"),
        ("model-00002-of-00002.safetensors", b"version https://git-lfs", "00002.safetensors is not a whole"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, contents, cause):
    path = write_checkpoint(tmp_path, LLAMA, seeded_arrays(LLAMA), shards=2) / name
    path.unlink()
    if contents:
        path.write_bytes(contents)
    with pytest.raises(ValueError, match=cause):
        Checkpoint(tmp_path).arrays()


def test_a_path_is_never_taken_for_a_name_to_download(tmp_path):
    with pytest.raises(ValueError, match="absent is not a folder"):
        Checkpoint(tmp_path / "absent")


TEMPLATE = "{{ bos_token }}{% for each in messages %}u {{ each.content | trim }}{{ eos_token }}{% endfor %}a"


def spelled(folder, prompt, config=None, raw=False):
    """By a tokenizer of single letters, with two special tokens and a plain added one."""
    letters = "<>/ abcdehiknstu"
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(letters)}, []))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(["<s>", AddedToken("</s>", lstrip=True)])
    tokenizer.add_tokens(["<think>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", len(letters))])
    tokenizer.enable_truncation(3)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": TEMPLATE, **(config or {})}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return [tokenizer.id_to_token(token) for token in Prompts(folder, raw=raw).tokens(prompt)]


@pytest.mark.parametrize("prompt", ["hi", " hi ", "", "a</s><s>u <think>", "</s>"])
def test_a_prompt_stays_text_inside_its_template(tmp_path, prompt):
    assert spelled(tmp_path, prompt) == ["<s>", *f"u {prompt.strip()}".strip(), "</s>", "a"]


def test_raw_text_has_only_the_token_that_starts_a_text(tmp_path):
    assert spelled(tmp_path, "a</s>", raw=True) == ["<s>", *"a</s>"]
    assert spelled(tmp_path, "hi", {"chat_template": None}) == ["<s>", *"hi"]


def test_a_template_is_found_in_a_list_and_in_its_own_file(tmp_path):
    listed = [{"name": "tool_use", "template": "t"}, {"name": "default", "template": "d{{ messages[0].content }}"}]
    assert spelled(tmp_path, "hi", {"chat_template": listed}) == [*"dhi"]
    (tmp_path / "chat_template.jinja").write_text("e{{ messages[0].content }}")
    assert spelled(tmp_path, "hi") == [*"ehi"]


@pytest.mark.parametrize(
    ("template", "cause"),
    [("{% if", "template fails"), ("{{ raise_exception('no system') }}", "no system"), ("a", "one place of its own")],
)
def test_a_bad_template_is_refused(tmp_path, template, cause):
    with pytest.raises(ValueError, match=cause):
        spelled(tmp_path, "hi", {"chat_template": template})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--weights", "int4"], "--weights needs --text"),
        (["--text", "a", "--weights", "int4"], "--weights needs a --model of the Llama family"),
        (["--text", "a", "--tokens", "9000", "--model", "."], "--tokens 9000 pass the 8192"),
    ],
)
def test_the_demo_names_what_is_wrong(python, tmp_path, arguments, cause):
    spelled(write_checkpoint(tmp_path, LLAMA, {}), "")
    finished = python("-m", "anydnn._demo", *arguments, cwd=tmp_path)
    assert finished.returncode
    assert cause in finished.stderr


@pytest.mark.parametrize(("name", "cause"), [(KEY_NAME, "has no config.json"), ("wte.weight", "like openai-community")])
def test_the_demo_tells_gpt2_from_a_checkpoint_that_lacks_its_config(python, tmp_path, name, cause):
    (write_checkpoint(tmp_path, LLAMA, {name: np.zeros(1, np.float32)}) / "config.json").unlink()
    assert cause in python("-m", "anydnn._demo", "--text", "a", "--model", tmp_path).stderr
