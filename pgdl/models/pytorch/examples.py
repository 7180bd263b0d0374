"""Reads a Dataset, a DataLoader or a pair of tensors into arrays."""

from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from pgdl.models.examples import MAX_HELD_BYTES, in_content_order
from pgdl_ingestion.files import InputError


def to_array(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.is_floating_point() else value).detach().cpu().numpy()


def read_arrays(data: Any) -> tuple[Any, Any]:
    if isinstance(data, tuple | list) and len(data) == 2:
        return to_array(data[0]), to_array(data[1])
    if not isinstance(data, torch_data.Dataset | torch_data.DataLoader):
        raise InputError(f"the data is a {type(data).__name__}. Give a Dataset, a DataLoader or a pair of tensors")
    loader, is_ordered = (
        _in_order(data) if isinstance(data, torch_data.DataLoader) else (torch_data.DataLoader(data, 256), True)
    )
    inputs, labels, size = [], [], 0
    with torch.random.fork_rng([]):  # random transforms give the same each time, and the user's numbers go on as before
        torch.default_generator.manual_seed(0)
        try:
            for batch in loader:
                if not (isinstance(batch, tuple | list) and len(batch) > 1 and isinstance(batch[0], torch.Tensor)):
                    raise InputError("the dataset must give pairs of a tensor and a label")
                inputs.append(to_array(batch[0]))
                labels.append(to_array(batch[1]))
                if (size := size + inputs[-1].nbytes) > MAX_HELD_BYTES:
                    raise InputError("the dataset is above the limit of 8 GB. Give a Subset")
        except (RuntimeError, TypeError) as error:
            raise InputError(f"the dataset cannot be read as tensors of one shape ({str(error)[:200]})") from error
    if not inputs:
        raise InputError("the dataset is empty")
    arrays = np.concatenate(inputs), np.concatenate(labels)
    return arrays if is_ordered else in_content_order(*arrays)


def _in_order(loader: torch_data.DataLoader) -> tuple[torch_data.DataLoader, bool]:
    """The same examples, each once and unshuffled, where the sampler is one that says which they are."""
    sampler = loader.sampler
    if type(sampler) is torch_data.SubsetRandomSampler:
        indices = sorted(map(int, sampler.indices))
    elif type(sampler) in (torch_data.SequentialSampler, torch_data.RandomSampler) and len(sampler) == len(
        sampler.data_source
    ):
        indices = list(range(len(sampler)))
    else:
        return loader, False
    if loader.batch_size is None:  # its batches are made in a way of their own
        return loader, False
    subset = torch_data.Subset(loader.dataset, indices)
    return torch_data.DataLoader(
        subset, loader.batch_size, collate_fn=loader.collate_fn, num_workers=loader.num_workers
    ), True
