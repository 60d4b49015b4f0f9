"""From a plan's calls to CUDA kernels and library products."""

from collections.abc import Callable

from layerwright.backends.cuda.lowering import attention, maps, movement, products, recurrence
from layerwright.backends.cuda.program import Program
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
    Map: maps.lower_map,
    MatMul: products.lower_matmul,
    Convolution: products.lower_convolution,
    ConvolutionImageGradient: products.lower_image_gradient,
    ConvolutionWeightGradient: products.lower_weight_gradient,
    Permute: movement.lower_permute,
    Slice: movement.lower_slice,
    Pad: movement.lower_pieces,
    Concatenate: movement.lower_pieces,
    Gather: movement.lower_gather,
    ScatterAdd: movement.lower_scatter_add,
    Decode: movement.lower_decode,
    Pool: movement.lower_pool,
    PoolGradient: movement.lower_pool_gradient,
    Attention: attention.lower_attention,
    AttentionGradient: attention.lower_attention_gradient,
    Append: movement.lower_append,
    CachedAttention: attention.lower_attention,
    Recurrence: recurrence.lower_recurrence,
    RecurrenceGradient: recurrence.lower_recurrence_gradient,
}


def lower(plan: Plan, tf32: bool, least_library_flops: float) -> Program:
    program = Program(plan, tf32, least_library_flops)
    for call in plan.calls:
        program.scratch_used = 0
        LOWERINGS[type(core_of(call).operation)](program, call)
    return program
