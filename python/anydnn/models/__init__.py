"""Networks that are built on the public API alone: `resnet` and `gpt2`, and `pretrained` for their files.

Only `pretrained` needs the extra `demo`.
"""
