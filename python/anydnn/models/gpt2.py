"""GPT-2 as anyDNN primitives and attention, from weights named as in Hugging Face's `openai-community/gpt2`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Attention, Attributes, Desc, Primitive, Stream, Tensor, check, lib, numpy_dtype, pinned_array, primitives
from ..graph import Execution

HEAD_SIZE = 64
EPSILON = 1e-5


class Gpt2:
    """Keeps the keys and values of up to `capacity` tokens. Set `length` to 0 to start another text."""

    def __init__(self, stream: Stream, weights: Mapping[str, NDArray[Any]], dtype: str, capacity: int) -> None:
        self.stream, self.dtype, self.capacity, self.length = stream, dtype, capacity, 0
        self._weights = weights
        self._words, self._places = self._array("wte.weight"), self._array("wpe.weight")
        if capacity > len(self._places):
            raise ValueError(f"{capacity} tokens are more than the {len(self._places)} that the model can see")
        self.vocabulary, self.width = self._words.shape
        layers = sum(name.endswith(".ln_1.weight") for name in weights)
        # A row holds a token's query, key and value, so that one product writes all three. A masked key's value is
        # multiplied by zero, so it must be a number.
        self.caches = [Tensor(stream, Desc((capacity, 3 * self.width), dtype), usm=True) for _ in range(layers)]
        for each in self.caches:
            check(lib.anydnn_usm_fill(stream, each.address, b"\0", 1, each.desc.nbytes))
        self.parameter = cache(self._uploaded)
        self._pass = cache(lambda count: _Pass(self, count))

    def _array(self, name: str) -> NDArray[np.float32]:
        if name not in self._weights:
            raise ValueError(f"the model is not a GPT-2: its weights have no {name}")
        return np.asarray(self._weights[name], np.float32)

    def _uploaded(self, name: str, shape: tuple[int, ...], dtype: str, layout: str | None = None) -> Tensor:
        return Tensor.from_numpy(self.stream, self._array(name).reshape(shape), Desc(shape, dtype, layout))

    def prepare(self, prompt_length: int) -> None:
        """Uploads the weights and builds the kernels now, and not at the first `logits`."""
        self._pass(prompt_length)
        self._pass(1)

    def logits(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Appends `tokens` to the text, and scores each word as the next. The next call overwrites the scores."""
        start, end = self.length, self.length + len(tokens)
        if not start < end <= self.capacity:
            raise ValueError(f"a text of {start} tokens cannot take {len(tokens)} more: it holds {self.capacity}")
        self.length = end
        embedded = self._words[tokens] + self._places[start:end]
        return self._pass(len(tokens)).run(embedded.astype(numpy_dtype(self.dtype), copy=False), start)

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest token, again and again, while the cache has room."""
        tokens = list(prompt)
        while self.length + len(tokens) <= self.capacity:
            tokens = [int(self.logits(tokens).argmax())]
            yield tokens[0]


class _Pass:
    """The whole network over `count` new tokens: seven launches for each layer."""

    def __init__(self, model: Gpt2, count: int) -> None:
        self._model, self._engine, width = model, model.stream.engine, model.width
        self._row_bytes = model.caches[0].desc.nbytes // model.capacity
        self._state, normal, mixed, hidden = (
            Tensor(model.stream, Desc((count, columns), model.dtype), usm=columns == width)
            for columns in (width, width, width, 4 * width)
        )
        heads, in_cache = width // HEAD_SIZE, (HEAD_SIZE, 3 * width, 1)
        self._attention = Attention(
            self._engine,
            (heads, count, HEAD_SIZE),
            (heads, model.capacity, HEAD_SIZE),
            model.dtype,
            causal=True,
            strides=(in_cache, in_cache, (HEAD_SIZE, width, 1)),
        )
        self._unbound: list[tuple[Primitive, dict[str, Tensor]] | Execution] = []
        self._moving: list[tuple[int, Tensor, Execution]] = []
        for layer, cached in enumerate(model.caches):
            new_rows = cached[:count]
            query, key, value = new_rows[:, :width], cached[:, width : 2 * width], cached[:, 2 * width :]
            attention = self._attention.bind(model.stream, query, key, value, mixed)
            self._moving.append((cached.address, new_rows, attention))
            self._normalize(f"h.{layer}.ln_1", self._state, normal)
            self._linear(f"h.{layer}.attn.c_attn", normal, new_rows)
            self._unbound.append(attention)
            self._linear(f"h.{layer}.attn.c_proj", mixed, self._state, Attributes().then_sum())
            self._normalize(f"h.{layer}.ln_2", self._state, normal)
            self._linear(f"h.{layer}.mlp.c_fc", normal, hidden, Attributes().then_eltwise("gelu_tanh"))
            self._linear(f"h.{layer}.mlp.c_proj", hidden, self._state, Attributes().then_sum())
        self._logits = self._score(self._state[-1:])
        self._addresses = self._state.address, self._logits.address
        self._scores = pinned_array(self._engine, (model.vocabulary,), "f32")
        with ThreadPoolExecutor() as pool:
            self._steps = list(pool.map(self._bound, self._unbound))

    def run(self, embedded: NDArray[Any], start: int) -> NDArray[np.float32]:
        stream, (state, logits) = self._model.stream, self._addresses
        check(lib.anydnn_usm_memcpy(stream, state, embedded.ctypes.data, embedded.nbytes))
        for first, new_rows, attention in self._moving:
            new_rows.move(address := first + start * self._row_bytes)
            attention.move(self._attention.query, address)
        attentions = [attention for _, _, attention in self._moving]
        attentions[0].rebind(self._attention.offset, start, *attentions[1:])
        for step in self._steps:
            step()
        check(lib.anydnn_usm_memcpy(stream, self._scores.ctypes.data, logits, self._scores.nbytes))
        return self._scores

    def _bound(self, step: tuple[Primitive, dict[str, Tensor]] | Execution) -> Callable[[], None]:
        return step if isinstance(step, Execution) else step[0].bind(self._model.stream, **step[1])

    def _normalize(self, name: str, src: Tensor, dst: Tensor) -> None:
        scale, shift = (
            self._model.parameter(f"{name}.{part}", (self._model.width,), "f32") for part in ("weight", "bias")
        )
        primitive = primitives.layer_normalization(self._engine, src.desc, dst.desc, epsilon=EPSILON)
        self._unbound.append((primitive, {"src": src, "dst": dst, "scale": scale, "shift": shift}))

    def _linear(self, name: str, src: Tensor, dst: Tensor, post_ops: Attributes | None = None) -> None:
        inputs, outputs = src.shape[1], dst.shape[1]
        weights = self._model.parameter(f"{name}.weight", (inputs, outputs), self._model.dtype, "ba")
        bias = self._model.parameter(f"{name}.bias", (1, outputs), "f32")
        primitive = primitives.matmul(self._engine, src.desc, weights.desc, bias.desc, dst.desc, attributes=post_ops)
        self._unbound.append((primitive, {"src": src, "weights": weights, "bias": bias, "dst": dst}))

    def _score(self, last: Tensor) -> Tensor:
        model = self._model
        normal, logits = (
            Tensor(model.stream, last.desc),
            Tensor(model.stream, Desc((1, model.vocabulary), "f32"), usm=True),
        )
        self._normalize("ln_f", last, normal)
        words = model.parameter("wte.weight", (model.vocabulary, model.width), model.dtype)
        primitive = primitives.inner_product(self._engine, normal.desc, words.desc, None, logits.desc)
        self._unbound.append((primitive, {"src": normal, "weights": words, "dst": logits}))
        return logits
