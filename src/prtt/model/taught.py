"""What fine-tuning adds to a network. The network itself stays as it is, and so still knows all that it knew."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prtt.model.config import ModelConfig
from prtt.model.crops import Crops, as_maps
from prtt.model.locator import Located, Locator
from prtt.model.pairs import Pairs
from prtt.nn.boxes import centres, sides
from prtt.nn.roi import cell_centres, cells_in
from prtt.pretrained.siglip import EMBEDDING, GRID, LOGIT_SCALE

PATCH_WIDTH, COMPONENTS = 3 * EMBEDDING, 256
_WIDTH, _PLACES = 64, 6


class Classifier(nn.Module):
    """K classes, each a text embedding with a learned change, scored by its odds against a bank of texts."""

    weight: Tensor  # [K, 768 + extra]
    bias: Tensor
    gain: Tensor  # how much the bank counts
    exclusive: Tensor  # [K, K]: 1 for two classes that no label had together, which then compete

    def __init__(self, classes: int, extra: int = 0) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(classes, EMBEDDING + extra))
        self.register_buffer("bias", torch.zeros(classes))
        self.register_buffer("gain", torch.zeros(()))
        self.register_buffer("exclusive", torch.zeros(classes, classes))

    def forward(self, inputs: Tensor, fit: Tensor) -> Tensor:
        """Logits [N, K]. `inputs` start with SigLIP's embedding; `fit` [N] is their `bank_fit`."""
        logits = (F.linear(inputs, self.weight, self.bias) - self.gain * fit[:, None]).clamp(-40, 40)
        return logits - (1 + logits.exp() @ self.exclusive).log()


def bank_fit(inputs: Tensor, texts: Tensor, priors: Tensor | float = 0.0) -> Tensor:
    """[N]: how well the embeddings that start `inputs` fit all of a bank's `texts` together."""
    return (LOGIT_SCALE * inputs[:, :EMBEDDING] @ texts.T + priors).logsumexp(1)


def pair_features(pairs: Pairs, scores: Tensor) -> Tensor:
    """[Q, verbs + 2 + width]: what the network makes of one photo's pairs, the logits of its verbs first."""
    chances = scores[0].clamp(1e-4, 1 - 1e-4)
    found = torch.stack([pairs.interaction_logits[0].clamp(-8, 8), (pairs.object_scores[0] + 1e-3).log()], 1)
    return torch.cat([chances.log() - (1 - chances).log(), found, pairs.queries[0]], 1)


def patch_features(crops: Crops) -> Tensor:
    """[V, 196, 2304], for the crops of one photo."""
    assert crops.hidden is not None
    return torch.cat([crops.hidden[0], crops.tokens[0]], -1)


class ObjectHead(nn.Module):
    """Finds, in a person's crop, the object of each of C classes that this person acts on."""

    mean: Tensor
    basis: Tensor  # the main directions in which the user's patches differ: all 2304 would be learned by heart

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(PATCH_WIDTH))
        self.register_buffer("basis", torch.zeros(PATCH_WIDTH, COMPONENTS))
        self.narrow = nn.Sequential(nn.Dropout(0.2), nn.Linear(COMPONENTS, _WIDTH - _PLACES), nn.GELU())
        self.locator = Locator(_WIDTH, _WIDTH, classes)
        nn.init.constant_(self.locator.head[1].bias[::5], -6.0)  # type: ignore[index]

    def reduced(self, crops: Crops) -> Tensor:
        return (patch_features(crops) - self.mean) @ self.basis

    def forward(self, patches: Tensor, people: Tensor, around: Tensor) -> Located:
        """N x C rows, person by person. The log-sum-exp of a row's logits is the logit that there is such an object.

        Args:
            patches: [N, 196, 256], from `reduced`.
            people: [N, 4], as shares of their crops.
            around: [N, 196], from `surroundings`.
        """
        points, size = cell_centres(GRID, people), sides(people)[:, None]
        offsets = (2 * (points - centres(people)[:, None]) / size).clamp(-3, 3)
        masks = torch.stack([cells_in(people, GRID, GRID), around], 2)
        places = torch.cat([offsets, size.log().expand_as(offsets), masks], 2)
        return self.locator(as_maps(torch.cat([self.narrow(patches), places], 2)))


class Taught(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        assert config.taught is not None
        taught, features, new = config.taught, len(config.verbs) + 2 + config.width, len(config.new_objects)
        self.actions = Classifier(len(taught.bare), features) if taught.bare else None
        """Verbs without an object, from a person's embedding and `pair_features`."""
        self.verbs = Classifier(len(taught.transitive), features + len(taught.objects)) if taught.transitive else None
        """The others, from a pair's embedding, `pair_features`, and its object's class."""
        self.objects = ObjectHead(new) if new else None
        self.nouns = Classifier(new) if new else None
        """Whether what `objects` found looks like the labelled ones, and not like some other thing."""
