"""Networks that are built on the public API alone: `resnet`, `gpt2` and `llama`.

Only what reads their files needs the extra `demo`: `pretrained`, `llama_checkpoint` and `llama_prompts`.
"""
