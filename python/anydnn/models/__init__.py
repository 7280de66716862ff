"""Networks that are built on the public API alone: `resnet`, `gpt2`, `llama` and a layer of `experts`.

Only what reads their files needs the extra `demo`: `pretrained`, `llama_checkpoint` and `llama_prompts`.
"""
