"""A module with PEFT's adapters, such as LoRA, stands for its merged form."""

import copy

import torch

from pgdl_ingestion.files import InputError
from pgdl_measures.networks.calling import Given, are_close
from pgdl_measures.networks.torch.calling import to_array
from pgdl_measures.networks.torch.evaluating import evaluating, first_weight
from pgdl_measures.networks.torch.passes import Passes
from pgdl_measures.networks.torch.weights import require_plain_weights


def merged(module: torch.nn.Module) -> torch.nn.Module:
    """A copy that shares all other weights, or the module itself if it has no adapters or no plain weights."""
    adapted = [part for part in module.modules() if _is_adapted(part)]
    if not adapted:
        return module
    try:
        require_plain_weights(module)
    except ValueError:  # the measures of weights will say so
        return module
    own = {id(weight) for part in adapted for weight in part.parameters()}
    shared = [*module.parameters(), *module.buffers(), getattr(module, "initial_weights", None)]
    return _unloaded(copy.deepcopy(module, {id(thing): thing for thing in shared if id(thing) not in own}))


def require_same_outputs(module: torch.nn.Module, of_merged: Passes, given: Given) -> None:
    with evaluating(module):
        found, expected = (to_array(own.logits(own.few(3))) for own in (of_merged, Passes(module, given)))
    if not are_close(found, expected, max(1e-3, 10 * torch.finfo(first_weight(module).dtype).eps)):
        raise InputError("merging the model's adapters changes its outputs. Give it merged, or wrap it in a function")


def _is_adapted(part: torch.nn.Module) -> bool:
    return any(hasattr(type(part), name) for name in ("get_base_layer", "unload_and_optionally_merge_module"))


def _unloaded(part: torch.nn.Module) -> torch.nn.Module:
    if not _is_adapted(part):
        for name, child in part.named_children():
            setattr(part, name, _unloaded(child))
        return part
    if hasattr(type(part), "unload_and_optionally_merge_module"):
        return part.unload_and_optionally_merge_module(not part.disable_adapters, False, None)
    if not (part.disable_adapters or part.merged):
        part.merge()
    return part.get_base_layer()
