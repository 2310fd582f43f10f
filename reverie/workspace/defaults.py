"""The default params, with their comments, gathered from the models that define them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from reverie.algos.learner import Learner
from reverie.algos.registry import ALGORITHMS, DEFAULT_ALGORITHM, ONLINE_ONLY, offline_algorithms
from reverie.dataset.params import CollectParams, SnapshotParams
from reverie.envs.simulator import EnvParams
from reverie.evaluation.params import EvaluateParams
from reverie.imitator.fitting import ImitatorParams
from reverie.logs.params import LogsParams
from reverie.memory.params import HistoryParams
from reverie.online.params import BehaviourParams, FinetuneParams
from reverie.runtime.cluster import ClusterParams
from reverie.simulator.params import ModelParams
from reverie.training.params import TrainParams

SHARED_BY_ALL_ALGORITHMS = ("gamma", "batch_size")


class Key(NamedTuple):
    default: Any
    """A value, or a section: a non-empty dict of keys."""
    comment: str

    @property
    def is_section(self) -> bool:
        return isinstance(self.default, dict) and bool(self.default)


def default_keys() -> dict[str, Key]:
    behaviour = _keys(BehaviourParams())
    online = _algo_keys([a for a in ALGORITHMS if a.name != "bc"] + ONLINE_ONLY)
    del online["bcq_threshold"], online["support_penalty"]
    online["batch_size"] = online["batch_size"]._replace(default=None)
    online["gamma"] = online["gamma"]._replace(comment="the discount")
    behaviour["algo"] = behaviour["algo"]._replace(default=online)
    return {
        "seed": Key(0, "root of all randomness"),
        "limits": Key({}, "the most of each outcome in an episode, on average, as {cost: 4}"),
        "guardrails": Key({}, "what it may never do, as {call: {at_most: 2, per: 7d}}"),
        "capacity": Key({}, "the most of an action in a day, over all episodes, as {call: 40}"),
        "memory": Key("mdn_rnn", "mdn_rnn, stack or none"),
        "env": Key(_keys(EnvParams()), "the simulator, if there is one"),
        "collect": Key(_keys(CollectParams()), "where the transitions come from"),
        "evaluate": Key(_keys(EvaluateParams()), "what is judged and reported"),
        "algo": Key(_algo_keys(offline_algorithms(), " or auto"), "the learner"),
        "logs": Key(_keys(LogsParams()), "your own logs, as `reverie inspect FILE` reads them"),
        "history": Key(_keys(HistoryParams()), "what the agent sees and remembers"),
        "observe": Key(None, "indices of the features that the agent may see; null is all"),
        "world_model": Key(_keys(ModelParams()), "the MDN-RNN and the learned simulator"),
        "imitator": Key(_keys(ImitatorParams()), "boosted trees that predict the logged action"),
        "train": Key(_keys(TrainParams()), "the offline loop"),
        "device": Key("cpu", "cpu, cuda or auto"),
        "tensorboard": Key(False, "write learning curves to .scratch/tensorboard"),
        "snapshot": Key(_keys(SnapshotParams()), "optional: read a live database once"),
        "behaviour": Key(behaviour, "optional: learn online from nothing, and log it"),
        "finetune": Key(_keys(FinetuneParams()), "optional: continue the shipped learner online"),
        "cluster": Key(_keys(ClusterParams()), "optional: other machines to work on"),
    }


def with_defaults(params: Mapping[str, Any], keys: Mapping[str, Key] | None = None) -> Any:
    """Nested params, with every key that they leave out."""
    return {
        name: with_defaults(params.get(name) or {}, key.default)
        if key.is_section
        else params.get(name, key.default)
        for name, key in (keys or default_keys()).items()
    }


def _keys(defaults: BaseModel) -> dict[str, Key]:
    return {
        name: Key(
            _keys(value) if isinstance(value, BaseModel) else to_jsonable_python(value),
            type(defaults).model_fields[name].description or "",
        )
        for name, value in defaults
    }


def _algo_keys(algorithms: list[type[Learner]], other_names: str = "") -> dict[str, Key]:
    names = ", ".join(dict.fromkeys(algorithm.name for algorithm in algorithms))
    comments: dict[str, str] = {}
    defaults = {}
    for algorithm in algorithms:
        for model in reversed(algorithm.Settings.__mro__):
            for name, field in getattr(model, "__pydantic_fields__", {}).items():
                comments.setdefault(name, field.description or "")
                if name in SHARED_BY_ALL_ALGORITHMS:
                    defaults[name] = field.default
    order = [
        *SHARED_BY_ALL_ALGORITHMS,
        "hidden",
        "bcq_threshold",
        "support_penalty",
        "cql_weight",
        *comments,
    ]
    keys = {name: Key(defaults.get(name), comments[name]) for name in order}
    return {"name": Key(DEFAULT_ALGORITHM, names + other_names), **keys}
