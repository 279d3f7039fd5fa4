"""A network for a user's vocabulary that starts from all that a base model knows."""

from collections.abc import Sequence

import torch

from prtt.core.annotations import Dataset
from prtt.core.errors import PrttError
from prtt.model.config import ModelConfig, OwnVocabulary
from prtt.model.network import Prtt
from prtt.model.scoring import AppearanceConfig
from prtt.model.semantics import table_phrases
from prtt.pretrained.language import bert_vectors
from prtt.training.data.examples import Example, verb_priors

_RESIZED = ("detection_heads.classes.", "pair_stage.classes.weight", "verb_head.", "verb_prior.", "probe.")
_WORDS = "part_states.semantics.words"


def config_for(base: ModelConfig, train: Dataset, val: Dataset) -> ModelConfig:
    """The verbs come from the training labels. Object classes that the base lacks follow its own."""
    if not base.geometry:
        raise PrttError("finetune starts from a model with the paired-detections stage, such as the shipped one")
    used = {
        (x.verb, None if x.object is None else photo.instances[x.object].category)
        for photo in train.photos
        for x in photo.labels
    }
    bare, transitive = ({verb for verb, name in used if (name is None) == alone} for alone in (True, False))
    verbs = tuple(verb for verb in train.verbs if verb in bare or verb in transitive)
    present = dict.fromkeys(one.category for side in (train, val) for photo in side.photos for one in photo.instances)
    taught = {one.category for photo in train.photos for one in photo.instances}
    if not any(name == base.objects[0] for _, name in used):
        taught.discard(base.objects[0])
    own = OwnVocabulary(
        objects=tuple(name for name in present if name in taught),
        bare=tuple(verb for verb in verbs if verb in bare),
        transitive=tuple(verb for verb in verbs if verb in transitive),
    )
    objects = (*base.objects, *(name for name in present if name not in base.objects))
    appearance = (base.appearance or AppearanceConfig()).model_copy(update={"probe": False})
    return base.model_copy(update={"objects": objects, "verbs": verbs, "vocabularies": own, "appearance": appearance})


@torch.no_grad()
def transferred(base: Prtt, config: ModelConfig, examples: Sequence[Example], alike: Sequence[int]) -> Prtt:
    """`alike` gives the old class that each new class resembles, or the number of old classes for none."""
    network, old, known = Prtt(config), base.state_dict(), len(base.config.objects)
    state = network.state_dict() | {name: x for name, x in old.items() if not name.startswith((*_RESIZED, _WORDS))}
    rows = [*range(known), *(row if row < known else known + 1 for row in alike), known]

    def by_class(table: torch.Tensor) -> torch.Tensor:
        return torch.cat([table, table[1:known].mean(0, keepdim=True)])[rows]

    state["pair_stage.classes.weight"] = by_class(old["pair_stage.classes.weight"])
    if not alike:
        state |= {name: x for name, x in old.items() if name.startswith("detection_heads.")}
    if _WORDS in old:
        new = [bert_vectors(config.frozen.bert, table_phrases(config.objects)[-1 - len(alike) : -1])] if alike else []
        state[_WORDS] = torch.cat([old[_WORDS][:-1], *new, old[_WORDS][-1:]])

    # A verb that the base knows by the same name keeps its weights. Any other starts from how often it occurs.
    weight, bias = state["verb_head.weight"].zero_(), state["verb_head.bias"].zero_()
    prior = state["verb_prior.weight"] = verb_priors(examples, config)
    for column, verb in enumerate(config.verbs):
        if verb in base.config.verbs:
            source = base.config.verbs.index(verb)
            weight[column], bias[column] = old["verb_head.weight"][source], old["verb_head.bias"][source]
            prior[:, column] = by_class(old["verb_prior.weight"])[:, source]
            for name in {"verb_prior.by_name.weight", "verb_prior.by_name.bias"}.intersection(old):
                state[name][column] = old[name][source]
    network.load_state_dict(state)
    network.pose.requires_grad_(False)
    network.detection_heads.requires_grad_(False)
    return network.eval()
