"""A mixture of gated MLPs, as in Mixtral and Qwen3-MoE. Tokens find their experts on the device."""

from ..graph import Edge, Graph

__all__ = ["add_experts"]


def add_experts(
    graph: Graph,
    x: Edge,
    router: Edge,
    gate: Edge,
    up: Edge,
    down: Edge,
    k: int,
    *,
    renormalize: bool = True,
    residual: Edge | None = None,
) -> Edge:
    """Adds the ops that send each row of `x` through its `k` likeliest experts, and returns their weighted sum.

    `x` is [tokens, width] and `router` [experts, width]. The other weights are [experts, out, in], and may be outputs
    of a dequantize. With `renormalize`, a token's `k` weights add up to 1. A `residual` is added to the result.
    """
    if router.shape is None or len(router.shape) != 2:
        raise ValueError(f"router has the shape {router.shape}, but needs one of [experts, width]")
    ids, weights = _choose(graph, x, router, k, renormalize)
    ends, tokens, rows = (graph.edge("s32") for _ in range(3))
    graph.add("route", ids, to=[ends, tokens, rows], groups=router.shape[0])

    def project(src: Edge, matrices: Edge) -> Edge:
        return graph.add("grouped_matmul", src, matrices, ends, to=x.dtype, transpose_b=True)

    routed = graph.add("gather", x, tokens, to=x.dtype)
    gated = project(routed, gate)
    active = graph.add("multiply", gated, graph.add("sigmoid", gated, to=x.dtype), to=x.dtype)
    hidden = graph.add("multiply", active, project(routed, up), to=x.dtype)
    answers = graph.add("gather", project(hidden, down), rows, to=x.dtype)
    shares = graph.add("static_reshape", weights, shape=[0, 0, 1], special_zero=True)
    mixed = graph.add("reduce_sum", graph.add("multiply", answers, shares), axes=[1])
    if residual is not None:
        return graph.add("add", mixed, residual, to=x.dtype)
    return mixed if x.dtype == "f32" else graph.add("type_cast", mixed, to=x.dtype)


def _choose(graph: Graph, x: Edge, router: Edge, k: int, renormalize: bool) -> tuple[Edge, Edge]:
    """Each token's experts, and their weights in f32."""
    logits = graph.add("matmul", x, router, transpose_b=True)
    ids, best = graph.edge("s32"), graph.edge("f32")
    graph.add("top_k", logits if renormalize else graph.add("softmax", logits, axis=-1), to=[ids, best], k=k)
    return ids, graph.add("softmax", best, axis=-1) if renormalize else best
