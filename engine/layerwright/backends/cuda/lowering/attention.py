"""Attention and its gradient, one kernel each. A block takes a few queries at a time, whose scores stay in cache."""

from collections.abc import Sequence

from layerwright.backends.cuda.program import BUSY_BLOCKS, Kernel, Program
from layerwright.backends.cuda.translate import evaluate_row
from layerwright.core.shapes import ceil_div
from layerwright.ops.attention import Attention, AttentionGradient
from layerwright.ops.caching import CachedAttention
from layerwright.ops.formula import Expr
from layerwright.ops.tensor import Call, Tensor


class _Heads:
    """Code in terms of `sample`, `head`, `key_head`, and `count` queries from `first` that can see `seen` keys."""

    def __init__(self, program: Program, call: Call, attention: Attention) -> None:
        self.kernel, self.call, self.attention = Kernel(program), call, attention
        self.batch, self.steps, features = call.inputs[0].shape
        self.key_steps, self.width = call.inputs[1].shape[1], features // attention.heads
        self.formulas = attention.formulas(self.width)
        self.side = 4 if min(self.steps, self.width) > 32 else 2
        self.rows = 16 * self.side

    @property
    def first_step(self) -> str:
        """The number of the first query's step, among the keys'."""
        if isinstance(self.call.operation, CachedAttention):
            return f"(u32){self.kernel.array(self.call.inputs[5])}[sample * {self.steps}u + first]"
        return "first"

    def by_query(self, tensor: Tensor, row: str, feature: str) -> str:
        return self._element(tensor, f"first + {row}", "head", feature)

    def by_key(self, tensor: Tensor, key: str, feature: str) -> str:
        return self._element(tensor, key, "key_head", feature)

    def _element(self, tensor: Tensor, step: str, head: str, feature: str) -> str:
        row = f"(sample * {tensor.shape[1]}u + {step})"
        return f"{self.kernel.array(tensor)}[{row} * {tensor.shape[2]}u + {head} * {self.width}u + {feature}]"

    def scratch(self, name: str, blocks: int) -> str:
        size = min(self.rows, self.steps) * self.key_steps
        return (
            f"float* {name} = {self.kernel.array(self.kernel.program.scratch(blocks * size))} + blockIdx.x * {size}u;"
        )

    def weights(self, kept: Sequence[Tensor]) -> str:
        """Declares the range of queries, and where their weights are."""
        seen = f"{self.first_step} + count" if self.attention.causal else f"{self.key_steps}u"
        where = f"{self.kernel.array(kept[0])} + (first_row + first) * {self.key_steps}u" if kept else "scratch"
        return f"""u32 count = min({self.rows}u, {self.steps}u - first), seen = {seen};
u32 first_row = (sample * {self.attention.heads}u + head) * {self.steps}u;
float* weights = {where};"""

    def score(self, array: str, row: str, key: str) -> str:
        return f"{array}[{row} * {self.key_steps}u + {key}]"

    def product(self, extents: str, left: str, right: str, store: str, along_depth: tuple[int, int]) -> str:
        return f"""block_product<{self.side}, {along_depth[0]}, {along_depth[1]}>({extents},
    [&](u32 m, u32 k) {{ return {left}; }}, [&](u32 k, u32 n) {{ return {right}; }},
    [&](u32 m, u32 n, float value) {{ {store} value; }});"""

    def against_keys(self, by_query: Tensor, by_key: Tensor, result: str) -> str:
        sides = self.by_query(by_query, "m", "k"), self.by_key(by_key, "n", "k")
        return self.product(f"count, seen, {self.width}u", *sides, f"{self.score(result, 'm', 'n')} =", (1, 1))

    def over_keys(self, scores: str, by_key: Tensor, result: Tensor) -> str:
        sides = self.score(scores, "m", "k"), self.by_key(by_key, "k", "n")
        return self.product(f"count, {self.width}u, seen", *sides, f"{self.by_query(result, 'm', 'n')} =", (1, 0))

    def over_queries(self, scores: str, by_query: Tensor, result: Tensor) -> str:
        sides = self.score(scores, "k", "m"), self.by_query(by_query, "k", "n")
        return self.product(f"seen, {self.width}u, count", *sides, f"{self.by_key(result, 'm', 'n')} +=", (0, 0))

    def each_row(self, results: Sequence[tuple[Expr, str]]) -> str:
        mask, seed = (self.kernel.array(tensor) for tensor in self.call.inputs[3:5])
        weight, upstream = self.score("weights", "row", "column"), self.score("gradients", "row", "column")
        places = [f"(int)({self.first_step} + row)", "(int)column", f"{seed}[0]", "(int)first_row"]
        arguments = [weight, f"{mask}[sample * {self.key_steps}u + column]", *places, upstream, weight]

        def store(values: list[str]) -> str:
            return " ".join(
                f"{self.score(array, 'row', 'column')} = {values[i]};" for i, (_, array) in enumerate(results)
            )

        row = evaluate_row([formula for formula, _ in results], arguments, "seen", store)
        return f"for (u32 row = WARP; row < count; row += WARPS) {row}\n__syncthreads();"


def lower_attention(program: Program, call: Call) -> None:
    attention = call.operation.attention if isinstance(call.operation, CachedAttention) else call.operation
    assert isinstance(attention, Attention)
    heads, (queries, keys, values) = _Heads(program, call, attention), call.inputs[:3]
    pieces = ceil_div(heads.steps, heads.rows)
    tasks = heads.batch * attention.heads * pieces
    blocks, thinned = min(tasks, BUSY_BLOCKS), "scratch" if attention.dropout else "weights"
    results = {"weights": heads.formulas.weight, thinned: heads.formulas.thinned}
    heads.kernel.launch(
        f"""{heads.scratch("scratch", blocks)}
for (u32 task = blockIdx.x; task < {tasks}u; task += gridDim.x) {{
u32 first = task % {pieces}u * {heads.rows}u, head = task / {pieces}u % {attention.heads}u;
u32 sample = task / {pieces * attention.heads}u, key_head = head / {attention.heads // attention.key_heads}u;
{heads.weights(call.outputs[1:])}
{heads.against_keys(queries, keys, "weights")}
{heads.each_row([(formula, array) for array, formula in results.items()])}
{heads.over_keys(thinned, values, call.outputs[0])}
}}""",
        blocks,
    )


def lower_attention_gradient(program: Program, call: Call) -> None:
    """A block owns the keys of one head, so their gradients are summed in a fixed order."""
    assert isinstance(call.operation, AttentionGradient)
    attention, (queries, keys, values, _, _, upstream, *kept) = call.operation.attention, call.inputs
    heads, tasks = _Heads(program, call, attention), queries.shape[0] * attention.key_heads
    blocks, group, formulas = min(tasks, BUSY_BLOCKS), attention.heads // attention.key_heads, heads.formulas
    again = (
        "" if kept else heads.against_keys(queries, keys, "weights") + heads.each_row([(formulas.weight, "weights")])
    )
    results = [(formulas.score_gradient, "gradients"), *[(formulas.kept_thinned, "scratch")] * bool(attention.dropout)]
    cleared = " = ".join(heads.by_key(each, f"i / {heads.width}u", f"i % {heads.width}u") for each in call.outputs[1:])
    heads.kernel.launch(
        f"""{heads.scratch("scratch", blocks)}
{heads.scratch("gradients", blocks)}
for (u32 task = blockIdx.x; task < {tasks}u; task += gridDim.x) {{
u32 sample = task / {attention.key_heads}u, key_head = task % {attention.key_heads}u;
for (u32 i = threadIdx.x; i < {heads.key_steps * heads.width}u; i += THREADS) {cleared} = 0.0f;
for (u32 head = key_head * {group}u; head < (key_head + 1) * {group}u; head++)
for (u32 first = 0; first < {heads.steps}u; first += {heads.rows}u) {{
{heads.weights(kept)}
{again}
{heads.against_keys(upstream, values, "gradients")}
{heads.each_row(results)}
{heads.over_keys("gradients", keys, call.outputs[0])}
{heads.over_queries("gradients", queries, call.outputs[1])}
{heads.over_queries("scratch" if attention.dropout else "weights", upstream, call.outputs[2])}
}}
}}""",
        blocks,
    )
