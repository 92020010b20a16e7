"""Ops that only move elements, so that every result is exact."""

import _partitioner as partitioner
import tensorflow as tf
from _dtypes import NO_COMPLEX128, any_values, i32
from tensorflow import raw_ops as raw

import xla_golden as xg

WIDTHS = ["bool", "bfloat16", "float32", "complex128"]


@xg.case(tags=["ops"], params=WIDTHS, known={"complex128": NO_COMPLEX128})
def rearrange(dtype):
    """Elements of 1, 2, 4 and 16 bytes, through every way of reordering them."""

    def run(x):
        return {
            "Transpose": tf.transpose(x, (2, 0, 1)),
            "Reshape": tf.reshape(tf.transpose(x), (4, 6)),
            "ExpandDims": tf.expand_dims(x, 1),
            "Squeeze": tf.squeeze(x[:1], 0),
            "Reverse": raw.Reverse(tensor=x, dims=[True, False, True]),
            "ReverseV2": tf.reverse(x, [1]),
            "Tile": tf.tile(x, (2, 1, 2)),
            "BroadcastTo": tf.broadcast_to(x[:, :1], (2, 2, 5, 4)),
            "Slice": tf.slice(x, (1, 0, 1), (1, 2, 3)),
            "StridedSlice": x[::-1, None, 1:, ::-3],
            "Concat": raw.Concat(concat_dim=1, values=[x, x[:, :1]]),
            "ConcatV2": tf.concat([x[..., 1:], x], 2),
            "Pack": tf.stack([x[1], x[0]], 1),
            "Unpack": tf.unstack(x, axis=1),
            "Split": tf.split(x, 2, 2),
            "SplitV": tf.split(x, [1, 3], 2),
        }

    return xg.Program(run, [any_values((2, 3, 4), dtype)])


@xg.case(tags=["ops"], params=["float32", "int64"], known=partitioner.PAD_VALUE)
def padding(dtype):
    """Lopsided padding: constant, mirrored, and interior in a strided slice's gradient."""

    def run(x, fill):
        pads = [[1, 2], [2, 0]]
        return {
            "Pad": tf.pad(x, pads),
            "PadV2": raw.PadV2(input=x, paddings=pads, constant_values=fill),
            "MirrorPad.reflect": tf.pad(x, pads, "REFLECT"),
            "MirrorPad.symmetric": tf.pad(x, pads, "SYMMETRIC"),
            "MirrorPadGrad": raw.MirrorPadGrad(input=x, paddings=[[1, 1], [0, 2]], mode="REFLECT"),
            "StridedSliceGrad": raw.StridedSliceGrad(
                shape=[11, 7], begin=[1, 6], end=[11, 0], strides=[2, -1], dy=x
            ),
        }

    return xg.Program(run, [any_values((5, 6), dtype), any_values((), dtype)])


@xg.case(tags=["ops"])
def blocks():
    """Trading space for depth or batch: reshapes around transposes of rank 6."""

    def run(x):
        none, some = [[0, 0], [0, 0]], [[1, 1], [0, 2]]
        return {
            "SpaceToDepth": tf.nn.space_to_depth(x, 2),
            "DepthToSpace": tf.nn.depth_to_space(x, 2),
            "SpaceToBatch": raw.SpaceToBatch(input=x, paddings=none, block_size=2),
            "SpaceToBatchND": raw.SpaceToBatchND(input=x, block_shape=[2, 3], paddings=some),
            "BatchToSpace": raw.BatchToSpace(input=x, crops=some, block_size=2),
            "BatchToSpaceND": raw.BatchToSpaceND(input=x, block_shape=[2, 1], crops=some),
        }

    return xg.Program(run, [xg.normal((4, 2, 4, 4))])


@xg.case(tags=["ops"], params=["float32", "int32"], known={"int32": partitioner.INTEGER_OR})
def diagonals(dtype):
    """Masks built from iotas, on matrices that are not square."""

    def run(m, v):
        zero, band = tf.zeros((), m.dtype), {"k": (-1, 1)}
        sized = {"num_rows": -1, "num_cols": -1, "padding_value": zero + 7}
        return {
            "Diag": raw.Diag(diagonal=v[0]),
            "DiagPart": raw.DiagPart(input=m[0, :, :3]),
            "MatrixBandPart": tf.linalg.band_part(m, 1, 0),
            "MatrixDiag": raw.MatrixDiag(diagonal=v),
            "MatrixDiagV2": raw.MatrixDiagV2(diagonal=v, k=1, **sized),
            "MatrixDiagV3": raw.MatrixDiagV3(diagonal=m, **band, **sized),
            "MatrixDiagPart": raw.MatrixDiagPart(input=m),
            "MatrixDiagPartV2": raw.MatrixDiagPartV2(input=m, k=2, padding_value=zero),
            "MatrixDiagPartV3": raw.MatrixDiagPartV3(input=m, **band, padding_value=zero),
            "MatrixSetDiag": raw.MatrixSetDiag(input=m, diagonal=v),
            "MatrixSetDiagV2": raw.MatrixSetDiagV2(input=m, diagonal=v, k=1),
            "MatrixSetDiagV3": raw.MatrixSetDiagV3(input=m, diagonal=v[:, :2], k=-1),
        }

    return xg.Program(run, [any_values((2, 3, 4), dtype), any_values((2, 3), dtype)])


@xg.case(tags=["ops"])
def pass_through():
    """Ops that should cost nothing, each with a buffer of its own to return."""

    def run(x, y):
        return {
            "Identity": tf.identity(x),
            "IdentityN": tf.identity_n([y, x]),
            "Snapshot": raw.Snapshot(input=x + y),
            "StopGradient": tf.stop_gradient(x - y),
            "PreventGradient": raw.PreventGradient(input=x * y),
            "EnsureShape": tf.ensure_shape(x / y, (2, None)),
            "PlaceholderWithDefault": raw.PlaceholderWithDefault(input=-x, shape=(2, 3)),
        }

    return xg.Program(run, [xg.normal((2, 3)), xg.normal(3)])


@xg.case(tags=["ops"])
def from_shapes():
    """Values that the lowering takes from shapes, added to data so that XLA sees them."""

    def run(x, n, order):
        shapes = raw.ShapeN(input=[x, x[0]])
        formats = {"src_format": "NHWC", "dst_format": "NCHW"}
        return {
            "Shape": raw.Shape(input=x) + n,
            "ShapeN": tf.concat(shapes, 0) + n,
            "Size": raw.Size(input=x) + n,
            "Rank": raw.Rank(input=x) + n,
            "Fill": tf.fill((2, 3), n),
            "ZerosLike": raw.ZerosLike(x=x) - x,
            "OnesLike": raw.OnesLike(x=x) - x,
            "DataFormatDimMap": raw.DataFormatDimMap(x=order, **formats),
            "DataFormatVecPermute": raw.DataFormatVecPermute(x=order, **formats),
            "LinSpace": raw.LinSpace(start=x[0, 0], stop=x[1, 2], num=7),
        }

    return xg.Program(run, [xg.normal((2, 3)), i32(5), i32([2, 0, 3, 1])])
