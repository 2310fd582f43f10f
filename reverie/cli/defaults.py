"""The default params, with their comments, gathered from the models that define them."""

from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from reverie.algos.registry import ALGORITHMS
from reverie.dataset.params import CollectParams
from reverie.envs.simulator import EnvParams
from reverie.evaluation.assessment import EvaluateParams
from reverie.imitator.fitting import ImitatorParams
from reverie.logs.params import LogsParams
from reverie.memory.params import HistoryParams, WorldModelParams
from reverie.training.candidates import DEFAULT_ALGORITHM
from reverie.training.params import TrainParams

SHARED_BY_ALL_ALGORITHMS = ("gamma", "batch_size")


class Key(NamedTuple):
    default: Any
    """A value, or a section: a non-empty dict of keys."""
    comment: str


def default_keys() -> dict[str, Key]:
    return {
        "seed": Key(0, "root of all randomness"),
        "device": Key("cpu", "cpu, cuda or auto"),
        "env": Key(_keys(EnvParams), "the simulator"),
        "observe": Key(None, "indices of the features that the agent may see; null is all"),
        "memory": Key("mdn_rnn", "mdn_rnn, stack or none"),
        "history": Key(_keys(HistoryParams), "what the memory is told"),
        "collect": Key(_keys(CollectParams), "where the transitions come from"),
        "logs": Key(_keys(LogsParams), "your own files"),
        "world_model": Key(_keys(WorldModelParams), "the MDN-RNN"),
        "imitator": Key(_keys(ImitatorParams), "boosted trees that predict the logged action"),
        "algo": Key(_algo_keys(), "null is the algorithm's default; a list of numbers tries each"),
        "train": Key(_keys(TrainParams), "the offline loop"),
        "evaluate": Key(_keys(EvaluateParams), "the reported figures"),
    }


def _keys(model: type[BaseModel]) -> dict[str, Key]:
    return {
        name: Key(
            _keys(type(field.default))
            if isinstance(field.default, BaseModel)
            else to_jsonable_python(field.default),
            field.description or "",
        )
        for name, field in model.model_fields.items()
    }


def _algo_keys() -> dict[str, Key]:
    names = ", ".join(dict.fromkeys(algorithm.name for algorithm in ALGORITHMS))
    comments: dict[str, str] = {}
    defaults = {}
    for algorithm in ALGORITHMS:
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
    return {"name": Key(DEFAULT_ALGORITHM, f"{names} or auto"), **keys}
