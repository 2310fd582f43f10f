"""The same table, with a state that remembers in place of each observation."""

from pathlib import Path

from reverie.dataset.parquet import read_episodes, write_episodes
from reverie.memory.embedding import embed
from reverie.memory.fitting import training_sample
from reverie.memory.memories import Memory
from reverie.memory.params import HistoryParams, MemoryKind
from reverie.memory.simple import simple_memory
from reverie.memory.storage import EMBEDDED_MEMORY, load_fitted_memory, save_memory
from stages.stage import Stage, run


def main(stage: Stage) -> None:
    kind: MemoryKind = stage.param("memory", MemoryKind)
    history = stage.param("history", HistoryParams)
    episodes = read_episodes(Path("data/collect"))
    memory: Memory
    if kind == "mdn_rnn":
        memory = load_fitted_memory(Path("data/world_model"))
    else:
        memory = simple_memory(training_sample(episodes, stage.seed), kind == "stack", history)
    write_episodes(stage.output, embed(memory, episodes), column="state")
    save_memory(stage.output / EMBEDDED_MEMORY, memory)
    stage.write_metrics({"state_width": memory.width})


if __name__ == "__main__":
    run("embed", main)
