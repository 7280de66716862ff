"""The Llama family on tiny seeded checkpoints, against float64."""

import gc
import json
import weakref
from collections import Counter

import ml_dtypes
import numpy as np
import pytest
from llama_reference import CONFIGS, LLAMA, seeded_arrays, textbook_logits, write_checkpoint
from llama_runs import CHUNK, assert_close, logits_and_wanted, new_model, seeded_prompts, stored_matrices

from anydnn import Tensor
from anydnn.models.llama import Llama, Settings
from anydnn.models.llama_checkpoint import Checkpoint
from anydnn.models.llama_weights import Weights

# The second crosses a page's end as it grows, and the last takes several chunks, one with padding.
LENGTHS = (1, 62, 150)


def texts_of(steps, count):
    steps = list(steps)
    return [[step[index] for step in steps if index in step] for index in range(count)]


@pytest.fixture(scope="module")
def model(stream):
    return new_model(stream, pages=6)


@pytest.mark.parametrize(
    ("name", "stored", "shards"),
    [
        ("llama", np.float32, 1),
        ("llama3", ml_dtypes.bfloat16, 3),
        ("biased", ml_dtypes.bfloat16, 1),
        ("mistral", np.float16, 1),
        ("qwen2", ml_dtypes.bfloat16, 1),
        ("qwen3", ml_dtypes.bfloat16, 2),
        ("moe", ml_dtypes.bfloat16, 2),
        ("moe as it is", ml_dtypes.bfloat16, 1),
    ],
)
def test_a_checkpoints_logits_match_float64(stream, tmp_path, name, stored, shards):
    config, arrays = CONFIGS[name], seeded_arrays(CONFIGS[name], stored)
    checkpoint = Checkpoint(write_checkpoint(tmp_path, config, arrays, shards))
    model = Llama(stream, checkpoint.settings, checkpoint.arrays(), "f32", capacity=256, batch=3, chunks=[CHUNK])
    assert_close(*logits_and_wanted(model, config, arrays, seeded_prompts(LENGTHS)), "f32")


@pytest.mark.pytorch
@pytest.mark.parametrize("name", CONFIGS)
def test_the_reference_matches_transformers(tmp_path, name):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    config, arrays, (tokens,) = CONFIGS[name], seeded_arrays(CONFIGS[name]), seeded_prompts([100])
    peer = transformers.AutoModelForCausalLM.from_pretrained(
        write_checkpoint(tmp_path, config, arrays), dtype="float32"
    )
    with torch.no_grad():
        assert_close(peer(torch.tensor([tokens])).logits[0].numpy(), textbook_logits(config, arrays, tokens), "f32")
    assert Settings.from_config(json.loads(peer.config.to_json_string())) == Settings.from_config(config)


@pytest.mark.parametrize("dtype", ["bf16", "f16"])
def test_half_types_stay_close(stream, dtype):
    model = new_model(stream, dtype=dtype)
    assert_close(*logits_and_wanted(model, LLAMA, seeded_arrays(LLAMA), seeded_prompts(LENGTHS)), dtype)


@pytest.mark.parametrize(
    ("kind", "form", "dtype"),
    [("llama", "int4", "bf16"), ("llama", "fp8", "bf16"), ("moe", "int4", "f32"), ("moe", "fp8", "f32")],
)
def test_quantized_weights_are_the_nearest_and_are_multiplied_as_they_are(stream, kind, form, dtype):
    config, arrays, dequantized = CONFIGS[kind], seeded_arrays(CONFIGS[kind]), {}
    arrays["lm_head.weight"][0] = arrays["model.layers.0.self_attn.v_proj.weight"][0] = 0
    for name, values, scales in stored_matrices(Weights(stream, Settings.from_config(config), arrays, dtype, form)):
        given = arrays[name].astype(np.float64)
        group = given.shape[1] // scales.shape[1]
        is_fp8 = form == "fp8" or name == "lm_head.weight"
        assert group == (given.shape[1] if is_fp8 else 64 if "down" in name else 128)
        largest = np.abs(given).reshape(*scales.shape, group).max(-1)
        np.testing.assert_allclose(scales, largest / (448 if is_fp8 else 7.5), rtol=2**-8, atol=2**-24)
        steps = scales.repeat(group, axis=1)
        dequantized[name] = values * steps
        # Half a step, and what the scale's own rounding cuts from the largest. fp8 has 3 bits after the first.
        half = np.maximum(np.abs(given) / 16, steps * 2**-10) if is_fp8 else steps / 2
        assert (np.abs(dequantized[name] - given) <= half + np.abs(given) * 2**-8).all()
    assert dequantized.keys() == {name for name in arrays if "_proj" in name or "lm_head" in name}
    model = new_model(stream, config, arrays, dtype, weights=form)
    assert_close(*logits_and_wanted(model, config, arrays | dequantized, seeded_prompts(LENGTHS)), dtype)


def test_chunks_of_several_sizes_pass_from_one_length_of_table_to_the_next(stream):
    model = new_model(stream, capacity=700, chunks=[CHUNK, 512])
    assert_close(*logits_and_wanted(model, LLAMA, seeded_arrays(LLAMA), seeded_prompts([600, 300])), "f32")


def test_chunks_of_several_sizes_share_their_activations(stream):
    model = new_model(stream, capacity=150, chunks=[CHUNK, 96, 192, 384])
    assert_close(*logits_and_wanted(model, LLAMA, seeded_arrays(LLAMA), seeded_prompts([140, 70, 40])), "f32")


def test_a_warm_up_refuses_a_length_past_the_capacity(model):
    with pytest.raises(ValueError, match="prompt 1's 300 tokens and 1 more pass the capacity of 256"):
        model.warm_up([5, 300])


def test_a_text_is_the_same_alone_and_in_a_batch_whose_others_end(model):
    prompts = seeded_prompts(LENGTHS)
    alone = [texts_of(model.generate([prompt], 20), 1)[0] for prompt in prompts]
    assert textbook_logits(LLAMA, seeded_arrays(LLAMA), prompts[2] + alone[2][:-1]).argmax(1)[-20:].tolist() == alone[2]
    end = alone[1][3]
    wanted = [text[: text.index(end)] if end in text else text for text in alone]
    assert max(map(len, wanted)) == 20
    assert texts_of(model.generate(prompts, 20, {end}), 3) == wanted
    assert list(model.generate(prompts[1:2], 20, {alone[1][0]})) == []


def test_a_models_memory_goes_with_it_and_waits_for_no_collector(stream):
    model = new_model(stream)
    list(model.generate([[1]], 2))
    gc.collect()
    tensors = [weakref.ref(each) for each in gc.get_objects() if type(each) is Tensor and each.shape == (192, 128)]
    del model
    assert sum(each() is None for each in tensors) == 2 * LLAMA["num_hidden_layers"]


def test_each_tensor_is_read_once(stream):
    reads = Counter()

    class Counted(dict):
        def __getitem__(self, name):
            reads[name] += 1
            return super().__getitem__(name)

    arrays = seeded_arrays(CONFIGS["llama3"])
    new_model(stream, CONFIGS["llama3"], Counted(arrays))
    assert reads == dict.fromkeys(arrays, 1)


@pytest.mark.parametrize(
    ("prompts", "most_tokens", "cause"),
    [
        ([], 1, "there are 0 prompts"),
        ([[1]] * 4, 1, "the batch holds from 1 to 3"),
        ([[1], []], 1, "prompt 1 is not a list of one or more"),
        (["text"], 1, "prompt 0 is not a list"),
        ([[1, 200]], 1, "the token 200, but the vocabulary has 200"),
        ([[1]], 0, "most_tokens is 0"),
        ([[1] * 250], 8, "250 tokens and 8 more pass the capacity of 256"),
        ([[1] * 130] * 3, 1, "need 9 pages of 64 tokens, but the cache has 6"),
    ],
)
def test_bad_prompts_are_refused(model, prompts, most_tokens, cause):
    with pytest.raises(ValueError, match=cause):
        model.prefill(prompts, most_tokens)


def test_no_step_passes_the_tokens_that_were_asked_for(model):
    model.prefill([[1]], 2)
    model.step()
    with pytest.raises(ValueError, match="no text has room"):
        model.step()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dtype": "s8"}, "dtype is 's8'"),
        ({"weights": "int8"}, "weights is 'int8'"),
        ({"batch": 0}, "batch is 0"),
        ({"config": {**LLAMA, "hidden_size": 72}, "weights": "int4"}, "multiple of 32 weights, but .*q_proj.* has 72"),
    ],
)
def test_bad_options_are_refused(stream, options, cause):
    with pytest.raises(ValueError, match=cause):
        new_model(stream, **options)


WARMED_UP = """
import json, os, sys
from anydnn import Engine, Stream
from anydnn.models.llama import Llama
from anydnn.models.llama_checkpoint import Checkpoint

def builds():
    with open(os.environ["ANYDNN_TRACE"]) as trace:
        return sum(each.get("cat") == "build" for each in json.load(trace))

checkpoint = Checkpoint(sys.argv[1])
model = Llama(Stream(Engine()), checkpoint.settings, checkpoint.arrays(), "bf16", capacity=8193, batch=3)
model.warm_up()
before = builds()
for lengths in [[1], [2, 17, 127], [128, 129, 257], [511, 513], [1025], [2049, 3], [4500], [8192]]:
    assert len(list(model.generate([[7] * length for length in lengths], 2))) == 2
print(before, builds())
"""


def test_no_prompt_builds_a_kernel_after_the_warm_up(python, tmp_path):
    config = {**LLAMA, "num_hidden_layers": 1}
    write_checkpoint(tmp_path, config, seeded_arrays(config))
    finished = python("-c", WARMED_UP, tmp_path, ANYDNN_TRACE=tmp_path / "trace.json")
    assert finished.returncode == 0, finished.stderr
    before, after = map(int, finished.stdout.split())
    assert 0 < before == after
