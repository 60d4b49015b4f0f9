"""From a plan's calls to jobs of kernel calls."""

from collections.abc import Callable

from layerwright.backends.cpu.lowering import attention, convolution, maps, movement, pooling, products, recurrence
from layerwright.backends.cpu.processor import Processor
from layerwright.backends.cpu.program import Program
from layerwright.compiler.fusion import core_of
from layerwright.compiler.plan import Plan
from layerwright.ops.attention import Attention, AttentionGradient
from layerwright.ops.caching import Append, CachedAttention
from layerwright.ops.elementwise import Map
from layerwright.ops.layout import Concatenate, Pad, Permute, Slice
from layerwright.ops.lookup import Decode, Gather, ScatterAdd
from layerwright.ops.products import MatMul
from layerwright.ops.recurrence import Recurrence, RecurrenceGradient
from layerwright.ops.spatial import Convolution, ConvolutionImageGradient, ConvolutionWeightGradient, Pool, PoolGradient
from layerwright.ops.tensor import Call, Operation

LOWERINGS: dict[type[Operation], Callable[[Program, Call], None]] = {
    Attention: attention.lower_attention,
    AttentionGradient: attention.lower_attention_gradient,
    Append: movement.lower_append,
    CachedAttention: attention.lower_cached_attention,
    Concatenate: movement.lower_concatenate,
    Convolution: convolution.lower_convolution,
    ConvolutionImageGradient: convolution.lower_image_gradient,
    ConvolutionWeightGradient: convolution.lower_weight_gradient,
    Decode: movement.lower_decode,
    Gather: movement.lower_gather,
    Map: maps.lower_map,
    MatMul: products.lower_matmul,
    Pad: movement.lower_pad,
    Permute: movement.lower_permute,
    Pool: pooling.lower_pool,
    PoolGradient: pooling.lower_pool_gradient,
    Recurrence: recurrence.lower_recurrence,
    RecurrenceGradient: recurrence.lower_recurrence_gradient,
    ScatterAdd: movement.lower_scatter_add,
    Slice: movement.lower_slice,
}

_LEAST_SHARED_WORK = 2_000_000
"""In FLOPs. Below this, passing values between cores costs more than a second core saves."""


def lower(plan: Plan, processor: Processor, threads: int) -> Program:
    traffic = sum(tensor.size for call in plan.calls for tensor in (*call.inputs, *call.outputs))
    if plan.steps_apart:
        program = Program(plan, processor, 1, copies=threads)
    else:
        program = Program(plan, processor, threads if plan.flops + 8 * traffic >= _LEAST_SHARED_WORK else 1)
    for call in plan.calls:
        program.next_operation()
        LOWERINGS[type(core_of(call).operation)](program, call)
    return program
