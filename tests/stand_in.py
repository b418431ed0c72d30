"""A device that computes on the CPU, is as strict as a GPU, and records uploads and waits.

It says nothing of speed, of NCCL or of real kernels. `install` changes torch for good, so call it
in a process of its own.
"""

import traceback
from contextlib import contextmanager
from functools import partial

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

from dgl_gsl.ops import torch_sparse

IS_POSSIBLE = hasattr(backend_registration, "_setup_privateuseone_for_python_backend")
NAME = "standin"

aten = torch.ops.aten
_WAITING = {
    *(aten._local_scalar_dense, aten.item, aten.is_nonzero, aten.equal, aten.nonzero),
    *(aten.bincount, aten.masked_select, aten._unique2, aten.unique_consecutive, aten._linalg_eigh),
}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_records: list[list[tuple[str, str]]] = []
_libraries = []


@contextmanager
def recording():
    """Gives a list of ("upload" or "wait", the line of the package that caused it)."""
    _records.append([])
    try:
        yield _records[-1]
    finally:
        _records.pop()


def _note(kind):
    if _records:
        stack = ((x.f_globals.get("__name__", ""), line) for x, line in traceback.walk_stack(None))
        ours = [f"{name}:{line}" for name, line in stack if name.startswith("dgl_gsl")]
        _records[-1].append((kind, " < ".join(ours[:4])))


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, data):
        layout = {"strides": data.stride(), "storage_offset": data.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, data.shape, dtype=data.dtype, device=torch.device(NAME, 0), **layout
        )
        self.held = data
        return self

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _call(op, *args, **kwargs or {})


def _call(op, *args, **kwargs):
    if op is aten._copy_from.default:
        op, args = aten.copy_.default, (args[1], args[0])
    leaves = tree_leaves((args, kwargs))
    wrappers = {id(x.held): x for x in leaves if isinstance(x, OnDevice)}
    on_host = [x for x in leaves if isinstance(x, torch.Tensor) and not isinstance(x, OnDevice)]
    name, stays = op.overloadpacket, kwargs.get("device", torch.device(NAME)).type != "cpu"
    if name is aten.copy_:
        if on_host:
            _note("upload" if isinstance(args[0], OnDevice) else "wait")
        _held(args[0]).copy_(_held(args[1]))
        return args[0]
    if name in _INDEXING:
        if not isinstance(args[0], OnDevice):
            raise RuntimeError(f"{op}: the indices are on the device, and the tensor is not")
        indices = [x for x in args[1] if x is not None]
        fills = name is not aten.index and args[2].numel() == 1 and len(indices) == 1
        if any(not isinstance(x, OnDevice) for x in indices):
            _note("upload")
        elif any(x.dtype == torch.bool for x in indices) and not fills:
            _note("wait")
        on_host = [x for x in on_host if all(x is not index for index in indices)]
    if any(x.ndim for x in on_host) and name is not aten._has_compatible_shallow_copy_type:
        raise RuntimeError(f"{op}: expected all tensors to be on the same device")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{op}: the generator is for another device")
    is_sized_by_data = op is aten.repeat_interleave.Tensor and not kwargs.get("output_size")
    if name in _WAITING or is_sized_by_data or (name is aten._to_copy and not stays):
        _note("wait")
    if "device" in kwargs:
        kwargs = {**kwargs, "device": torch.device("cpu")}
    out = op(*tree_map(_held, args), **tree_map(_held, kwargs))

    def placed(x):
        if not isinstance(x, torch.Tensor) or not stays:
            return x
        return wrappers[id(x)] if op._schema.is_mutable and id(x) in wrappers else OnDevice(x)

    return tree_map(placed, out)


def _held(x):
    return x.held if isinstance(x, OnDevice) else x


def _as_one_operator(function):
    def call(*args):
        tensors = [x for x in tree_leaves(args) if isinstance(x, torch.Tensor)]
        (is_on_device,) = {isinstance(x, OnDevice) for x in tensors}
        return OnDevice(function(*tree_map(_held, args))) if is_on_device else function(*args)

    return call


class _Backend(backend_registration._DummyBackendModule if IS_POSSIBLE else object):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


def install():
    """Returns the device."""
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Backend())
    torch.autograd.set_multithreading_enabled(False)
    library = torch.library.Library("_", "IMPL")
    library.fallback(_call, "PrivateUse1")
    factories = torch.library.Library("aten", "IMPL")
    for packet in (aten.arange, aten.eye, aten.linspace, aten.randperm):  # these would resize
        for op in (getattr(packet, name) for name in packet.overloads() if "out" not in name):
            factories.impl(op, partial(_call, op), "PrivateUse1")
    _libraries.extend([library, factories])
    for name in ("_product", "_sampled_product"):  # it has no sparse layouts
        setattr(torch_sparse, name, _as_one_operator(getattr(torch_sparse, name)))
    return torch.device(NAME, 0)
