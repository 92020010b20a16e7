"""Lists of tensors, which XLA holds as one buffer and an index."""

import tensorflow as tf
from _dtypes import i32
from tensorflow import raw_ops as raw

import xla_golden as xg

ROW = {"element_shape": [3], "element_dtype": tf.float32}


@xg.case(tags=["ops"])
def tensor_list():
    """Reads and writes at positions that are known only at run time."""

    def run(x, i, ids):
        rows = raw.TensorListFromTensor(tensor=x, element_shape=[3])
        blank = raw.TensorListReserve(num_elements=3, **ROW)
        written = raw.TensorListSetItem(input_handle=blank, index=i, item=x[0] * 2)
        halves = raw.TensorListSplit(tensor=x, element_shape=[2, 3], lengths=[2, 2])
        joined = raw.TensorListConcatV2(
            input_handle=halves, element_shape=[2, 3], leading_dims=[], element_dtype=tf.float32
        )
        return {
            "GetItem": raw.TensorListGetItem(input_handle=rows, index=i, **ROW),
            "Gather": raw.TensorListGather(input_handle=rows, indices=ids, **ROW),
            "Stack": raw.TensorListStack(input_handle=written, **ROW),
            "Concat": joined.tensor,
            "Length": raw.TensorListLength(input_handle=rows) + i,
            "ElementShape": raw.TensorListElementShape(input_handle=rows, shape_type=tf.int32) + i,
        }

    return xg.Program(run, [xg.normal((4, 3)), i32(2), i32([3, 0, 3])])


@xg.case(tags=["ops"])
def push_and_pop():
    """A list used as a stack, as the gradient of a loop uses one."""

    def run(x):
        stack = raw.EmptyTensorList(max_num_elements=4, **ROW)
        for row in tf.unstack(x):
            stack = raw.TensorListPushBack(input_handle=stack, tensor=row)
        stack, last = raw.TensorListPopBack(input_handle=stack, **ROW)
        stack, second = raw.TensorListPopBack(input_handle=stack, **ROW)
        return {"last": last, "difference": last - second}

    return xg.Program(run, [xg.normal((3, 3))])


@xg.case(tags=["ops"])
def legacy_tensor_array():
    """The resource-based arrays and stacks that graphs from TensorFlow 1 still hold."""

    def run(x, i, ids):
        array, flow = raw.TensorArrayV3(size=4, dtype=x.dtype, clear_after_read=False)
        flow = raw.TensorArrayScatterV3(handle=array, indices=ids, value=x[:3], flow_in=flow)
        flow = raw.TensorArrayWriteV3(handle=array, index=i, value=-x[3], flow_in=flow)
        halves, split = raw.TensorArrayV3(size=2, dtype=x.dtype)
        split = raw.TensorArraySplitV3(handle=halves, value=x * 3, lengths=[2, 2], flow_in=split)
        stack = raw.StackV2(max_size=2, elem_type=x.dtype)
        raw.StackPushV2(handle=stack, elem=x + 1)
        filled = {"handle": array, "flow_in": flow, "dtype": x.dtype}
        return {
            "Read": raw.TensorArrayReadV3(index=i, **filled),
            "Gather": raw.TensorArrayGatherV3(indices=ids[::-1], **filled),
            "Concat": raw.TensorArrayConcatV3(handle=halves, flow_in=split, dtype=x.dtype).value,
            "Size": raw.TensorArraySizeV3(handle=array, flow_in=flow) + i,
            "Pop": raw.StackPopV2(handle=stack, elem_type=x.dtype),
        }

    return xg.Program(run, [xg.normal((4, 3)), i32(2), i32([3, 0, 1])])
