"""The `Loss` of a PyTorch module, in its trainable parameters."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from pgdl_measures.networks.base import FAR_BELOW, Loss, require_trainable
from pgdl_measures.networks.torch.evaluating import gradients_of, with_gradients, with_second_derivatives
from pgdl_measures.networks.torch.passes import Passes
from pgdl_measures.networks.torch.weights import require_plain_weights

Pieces = Callable[[Any], Iterator[tuple[np.ndarray, int]]]


class TorchLoss(Loss):
    def __init__(
        self,
        module: torch.nn.Module,
        passes: Passes,
        pieces: Pieces,
        in_use: Callable[[], contextlib.AbstractContextManager[None]],
        normalise_logits: bool,
    ) -> None:
        require_plain_weights(module)
        self._passes, self._pieces, self._in_use, self._normalise_logits = passes, pieces, in_use, normalise_logits
        self._parameters = [own for own in module.parameters() if own.requires_grad]
        with in_use(), torch.no_grad():
            coarsest = min(own.element_size() for own in (passes.run(passes.few(2)).output, *module.parameters()))
        require_trainable(self._parameters, coarsest < 4)
        self.weights = self._joined(self._parameters).detach().cpu().numpy()

    def with_gradient(self, inputs: Any, labels: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = 0.0, self._zeros()
        with self._holding(weights), with_gradients():
            for loss in self._by_piece(inputs, labels):
                total += loss.item()
                gradient += self._gradient(loss)
        return total, gradient.cpu().numpy()

    def hessian(self, inputs: Any, labels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """The gradient's graph is a third of a product's work, so it is kept if the examples fit in one piece."""

        def gradients() -> Iterator[torch.Tensor]:
            return (self._gradient(loss, create_graph=True) for loss in self._by_piece(inputs, labels))

        def times(vector: np.ndarray) -> np.ndarray:
            with self._in_use(), with_second_derivatives():
                product = self._zeros()
                along = torch.tensor(vector).to(product)
                for gradient in kept or gradients():
                    product += self._gradient(gradient @ along, retain_graph=bool(kept))
            return product.cpu().numpy()

        with self._in_use(), with_second_derivatives():
            kept = list(gradients()) if next(self._pieces(inputs))[1] == len(labels) else []
        return times

    @contextlib.contextmanager
    def _holding(self, weights: np.ndarray) -> Iterator[None]:
        """The parameters' own memory is set aside, and never written to."""
        with self._in_use(), contextlib.ExitStack() as stack:
            stack.callback(torch.no_grad()(self._passes.run), self._passes.few(2))  # for weights that a pass computes
            parts = torch.tensor(weights).split([own.numel() for own in self._parameters])
            for own, part in zip(self._parameters, parts, strict=True):
                stack.callback(setattr, own, "data", own.data)
                own.data = part.to(own).view(own.shape)
            yield

    def _by_piece(self, inputs: Any, labels: np.ndarray) -> Iterator[torch.Tensor]:
        """They sum to the mean loss."""
        start = 0
        for piece, count in self._pieces(inputs):
            logits = self._passes.run(piece, as_in_training=True).logits[:count]
            if self._normalise_logits:
                logits = F.normalize(logits - logits.mean(1, keepdim=True), eps=1e-10)
            true = torch.tensor(labels[start : start + count, None]).to(logits.device, torch.int64)
            rivals = logits.scatter(1, true, FAR_BELOW).logsumexp(1, keepdim=True)
            yield F.softplus(rivals - logits.gather(1, true)).sum() / len(labels)
            start += count

    def _gradient(self, value: torch.Tensor, **options: bool) -> torch.Tensor:
        return self._joined(gradients_of([value], self._parameters, materialize_grads=True, **options))

    def _joined(self, parts: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat([own.to_dense().flatten().to(self._parameters[0].device) for own in parts])

    def _zeros(self) -> torch.Tensor:
        return torch.from_numpy(np.zeros_like(self.weights)).to(self._parameters[0].device)
