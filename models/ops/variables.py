"""Ops that update variables in place; each variable is an output, and its buffer is donated."""

import _partitioner as partitioner
import numpy as np
import tensorflow as tf
from _dtypes import any_values, i32
from tensorflow import raw_ops as raw

import xla_golden as xg

RATE = {"lr": 0.3}
PENALTIES = {"l1": 0.05, "l2": 0.2}
ADAM = {"beta1_power": 0.7, "beta1": 0.9, "beta2": 0.8, "epsilon": 0.01, **RATE}
RMS = {"rho": 0.8, "momentum": 0.6, "epsilon": 0.01, **RATE}
SIGN = {"sign_decay": 0.7, "beta": 0.6, **RATE}
#: By family and op: its variables beside `var`, and its other arguments.
OPTIMIZERS = {
    "momentum": {
        "Momentum": ("accum", {"momentum": 0.6, "use_nesterov": True, **RATE}),
        "KerasMomentum": ("accum", {"momentum": 0.6, **RATE}),
        "AddSign": ("m", {"alpha": 1.5, **SIGN}),
        "PowerSign": ("m", {"logbase": 0.5, **SIGN}),
    },
    "adaptive": {
        "Adam": ("m v", {"beta2_power": 0.5, **ADAM}),
        "AdaMax": ("m v", ADAM),
        "Adadelta": ("accum accum_update", {"rho": 0.8, "epsilon": 0.01, **RATE}),
        "Adagrad": ("accum", RATE),
        "AdagradV2": ("accum", {"epsilon": 0.01, **RATE}),
        "RMSProp": ("ms mom", RMS),
        "CenteredRMSProp": ("mg ms mom", RMS),
    },
    "proximal": {
        "ProximalAdagrad": ("accum", RATE | PENALTIES),
        "Ftrl": ("accum linear", {"lr_power": -0.5, **RATE, **PENALTIES}),
        "FtrlV2": ("accum linear", {"lr_power": -0.4, "l2_shrinkage": 0.1, **RATE, **PENALTIES}),
        "AdagradDA": (
            "gradient_accumulator gradient_squared_accumulator",
            {"global_step": np.int64(3), **RATE, **PENALTIES},
        ),
    },
}


def _variable(name, shape=(7,), low=0.5, dtype="float32"):
    return tf.Variable((np.random.uniform(low, 2 * low, shape)).astype(dtype), name=name)


@xg.case(tags=["ops", "training"], params=OPTIMIZERS)
def fused_optimizers(family):
    """The update rules that are single ops, from a state in which every term matters."""
    state = {
        op: {
            slot: _variable(f"{op}/{slot}", low=0.1 if slot == "mg" else 0.5)
            for slot in ["var", *slots.split()]
        }
        for op, (slots, _) in family.items()
    }

    def run(gradient):
        for op, (_, arguments) in family.items():
            handles = {slot: variable.handle for slot, variable in state[op].items()}
            for variable in state[op].values():
                variable.read_value()  # a bare handle does not tell the trace whose it is
            getattr(raw, f"ResourceApply{op}")(grad=gradient, **handles, **arguments)

    return xg.Program(run, [xg.normal(7)])


@xg.case(tags=["ops"])
def assignments():
    """Whole and sliced updates, with reads before and after that must not see each other."""
    names = ("set", "add", "sub", "slice", "descent", "proximal")
    v = {name: _variable(name, (4, 3)) for name in names}

    def run(x, ids):
        before = {name: variable * 1.5 for name, variable in v.items()}
        v["set"].assign(x)
        v["add"].assign_add(x)
        v["sub"].assign_sub(x)
        v["slice"][1:3, ::-1].assign(x[:2])
        raw.ResourceApplyGradientDescent(var=v["descent"].handle, alpha=0.3, delta=x)
        raw.ResourceApplyProximalGradientDescent(
            var=v["proximal"].handle, alpha=0.3, delta=x, **PENALTIES
        )
        return {
            "before": tf.add_n(list(before.values())) - x,
            "ResourceGather": v["add"].sparse_read(ids),
            "VariableShape": raw.VariableShape(input=v["add"].handle) * ids[:2],
            "VarIsInitializedOp": v["add"].is_initialized() & (ids > 1),
        }

    return xg.Program(run, [xg.normal((4, 3)), i32([3, 1, 0, 3])])


@xg.case(
    tags=["ops"],
    params=["float32", "int32"],
    known=partitioner.only(partitioner.UNEVEN_SCATTER, "nd_add"),
)
def scatters(dtype):
    """Sparse updates, which must leave the other rows of a donated buffer as they were."""
    by_row = ("add", "sub", "mul", "div", "min", "max", "update")
    by_index = ("nd_add", "nd_sub", "nd_update")
    v = {name: _variable(name, (5, 3), 4, dtype) for name in by_row + by_index}

    def run(ids, rows):
        rows = abs(rows) * 2 + 3
        for name in by_row:
            getattr(v[name], f"scatter_{name}")(tf.IndexedSlices(rows, ids))
        for name in by_index:
            getattr(v[name], f"scatter_{name}")(ids[:, None], rows)

    return xg.Program(run, [i32([3, 0, 4]), any_values((3, 3), dtype)])
