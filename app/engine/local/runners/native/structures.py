"""The structures of forward.c, which says what each field means."""

from ctypes import Structure, c_double, c_int64, c_void_p
from typing import Any


def _each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Weight(Structure):
    _fields_ = (*_each(c_void_p, "format panels units bias"), *_each(c_int64, "inputs outputs"))


class Norm(Structure):
    _fields_ = (("gain", c_void_p), ("width", c_int64), ("epsilon", c_double))


class Attention(Structure):
    _fields_ = (
        *_each(Norm, "before after query_norm key_norm"),
        *_each(Weight, "qkv output"),
        *_each(c_int64, "window rotates"),
        ("scale", c_double),
    )


class MLP(Structure):
    _fields_ = (*_each(Norm, "before after"), *_each(Weight, "gate_up down"))


class Layer(Structure):
    _fields_ = (("attention", Attention), ("mlp", MLP))


class Network(Structure):
    _fields_ = (
        *_each(Weight, "embedding head"),
        ("norm", Norm),
        *_each(c_void_p, "layers frequencies"),
        ("rotation_scale", c_double),
        *_each(c_int64, "depth heads key_heads head_size vocabulary"),
    )


class Step(Structure):
    _fields_ = (
        *_each(c_int64, "threads tokens runs predictions kept_tokens kept_runs capacity stride"),
        *_each(c_void_p, "ids owners run slots predicting taps cache logits summaries"),
        *_each(c_void_p, "hidden rotations sums units rows room"),
    )
