"""Random episodes, and a writer for each form that logs come in."""

import bz2
import gzip
import json
import lzma
import zipfile
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

LIMIT = 6


class Played(NamedTuple):
    observations: np.ndarray  # [steps + 1, features]
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


def play(rng, continuous):
    """Ragged episodes, down to one step. Those that reach the limit time out."""
    width = rng.integers(2, 13)
    return [
        Played(
            rng.normal(size=(steps + 1, width)).astype(np.float32).astype(float),
            rng.integers(-99, 99, (steps, 2)) / 8 if continuous else rng.choice([0, 2, 7], steps),
            rng.integers(-40, 40, steps) / 4,
            bool(steps < LIMIT),
        )
        for steps in rng.permutation([1, LIMIT, *rng.integers(1, LIMIT + 1, 10)])
    ]


def records(episodes):
    return [
        {
            "episode": number,
            "step": step,
            "obs": episode.observations[step].tolist(),
            "action": episode.actions[step].tolist(),
            "reward": float(episode.rewards[step]),
            "next_obs": episode.observations[step + 1].tolist(),
            "terminated": step + 1 == len(episode.rewards) and episode.terminated,
            "truncated": step + 1 == len(episode.rewards) and not episode.terminated,
        }
        for number, episode in enumerate(episodes)
        for step in range(len(episode.rewards))
    ]


def frame(episodes):
    return pd.DataFrame(records(episodes))


def wide(episodes):
    """A column for each number, in the alphabetical order that puts obs_10 before obs_2."""
    table = frame(episodes)
    for name in ("obs", "next_obs", "action"):
        if isinstance(table[name][0], list):
            table = table.join(pd.DataFrame(table.pop(name).tolist()).add_prefix(f"{name}_"))
    return table.sort_index(axis=1)


def arrays(episodes):
    table = frame(episodes)
    return {name: np.array(table[name].tolist()) for name in table}


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def csv_wide(episodes, folder):
    wide(episodes).to_csv(folder / "logs.csv")


def csv_shuffled(episodes, folder):
    frame(episodes).sample(frac=1, random_state=0).to_csv(folder / "logs.csv", index=False)


def csv_numpy_lists(episodes, folder):
    table = frame(episodes)
    with np.printoptions(precision=12, linewidth=40):
        table["obs"] = [str(np.array(row)) for row in table["obs"]]
    table.to_csv(folder / "logs.csv", index=False)


def csv_european(episodes, folder):
    wide(episodes).to_csv(folder / "logs.csv", sep=";", decimal=",", encoding="utf-8-sig")


def csv_by_timestamp(episodes, folder):
    table = wide(episodes).drop(columns="step")
    table["timestamp"] = pd.date_range("2024-01-30", periods=len(table), freq="7h")
    table["episode"] = [f"id-{99 - number}" for number in table["episode"]]
    table[::-1].to_csv(folder / "logs.csv", index=False)


def tsv_done_only(episodes, folder):
    table = wide(episodes).drop(columns=["episode", "step"])
    table["done"] = table.pop("terminated") | table.pop("truncated")
    table.to_csv(folder / "logs.tsv", sep="\t", index=False)


def compressed_shards(episodes, folder):
    table = wide(episodes).drop(columns="step")
    compressors = {
        "2.csv.gz": gzip.compress,
        "9.csv.bz2": bz2.compress,
        "10.csv.xz": lzma.compress,
        "11.csv.zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    }
    shards = np.array_split(np.arange(len(table)), len(compressors))
    for (name, compress), rows in zip(compressors.items(), shards, strict=True):
        (folder / name).write_bytes(compress(table.iloc[rows].to_csv(index=False).encode()))


def jsonl(episodes, folder):
    (folder / "logs.jsonl").write_text(json_lines(records(episodes)))


def json_array(episodes, folder):
    (folder / "logs.json").write_text(json.dumps(records(episodes), indent=1))


def parquet(episodes, folder):
    frame(episodes).astype({"episode": "category"}).to_parquet(folder / "logs.parquet")


def parquet_partitions(episodes, folder):
    frame(episodes).to_parquet(folder, partition_cols=["episode"])


def rllib_batches(episodes, folder):
    names = {"episode": "eps_id", "step": "t", "next_obs": "new_obs", "terminated": "terminateds"}
    table = frame(episodes).rename(columns={**names, "reward": "rewards", "action": "actions"})
    table["value_targets"] = 1.0
    batches = (table[start : start + 5].to_dict("list") for start in range(0, len(table), 5))
    (folder / "output.json").write_text(json_lines({"type": "SampleBatch", **b} for b in batches))


def reagent_raw(episodes, folder):
    rows = [
        {
            "mdp_id": str(number),
            "sequence_number": step,
            "state_features": {str(i): x for i, x in reversed(list(enumerate(observation)))},
            "action": None if closing else json.dumps(episode.actions[step].tolist()),
            "reward": 0.0 if closing else episode.rewards[step],
            "action_probability": None,
        }
        for number, episode in enumerate(episodes)
        for step, observation in enumerate(episode.observations)
        for closing in [step == len(episode.rewards)]
    ]
    (folder / "logs.json.gz").write_bytes(gzip.compress(json_lines(rows).encode()))


def reagent_timeline(episodes, folder):
    names = {"episode": "mdp_id", "step": "sequence_number", "obs": "state_features"}
    table = frame(episodes).rename(columns={**names, "next_obs": "next_state_features"})
    table["not_terminal"] = ~(table.pop("terminated") | table.pop("truncated"))
    table["state_features_presence"] = [[True] * len(row) for row in table["state_features"]]
    table = table.assign(step=1).sample(frac=1, random_state=0)
    with zipfile.ZipFile(folder / "logs.zip", "w") as archive:
        for shard in range(3):
            archive.writestr(f"logs/part-{shard}.parquet", table[shard::3].to_parquet(index=False))
        for junk in ("logs/_SUCCESS", "logs/.part-0.parquet.crc", "__MACOSX/logs/._part-0.parquet"):
            archive.writestr(junk, b"\0")


def padded(episode):
    """Columns of T + 1 rows, the last of which is real only in the observations."""
    last = np.arange(len(episode.rewards) + 1) == len(episode.rewards) - 1
    return {
        "observations": episode.observations.tolist(),
        "actions": np.append(episode.actions, 0 * episode.actions[:1], axis=0).tolist(),
        "rewards": [*episode.rewards, 0.0],
        "terminations": last & episode.terminated,
        "truncations": last & (not episode.terminated),
    }


def rlds(episodes, folder):
    tables = []
    for episode in episodes:
        table = pd.DataFrame(padded(episode)).drop(columns=["terminations", "truncations"])
        table["is_first"], table["is_last"] = table.index == 0, table.index == len(table) - 1
        tables.append(table.assign(is_terminal=table["is_last"] & episode.terminated))
    pd.concat(tables, ignore_index=True).to_parquet(folder / "steps.parquet")


def minari_hdf5(episodes, folder):
    with h5py.File(folder / "main_data.hdf5", "w") as file:
        for number, episode in enumerate(episodes):
            for name, column in padded(episode).items():
                file[f"episode_{number}/{name}"] = column if name == "observations" else column[:-1]


def minari_arrow(episodes, folder):
    for number, episode in enumerate(episodes):
        table = pa.table(padded(episode))
        (folder / str(number)).mkdir()
        (folder / str(number) / "metadata.json").write_text("{}")
        with pa.ipc.new_file(folder / str(number) / "part-0.arrow", table.schema) as file:
            file.write(table)


def minari_parquet(episodes, folder):
    for number, episode in enumerate(episodes):
        (folder / str(number)).mkdir()
        pq.write_table(pa.table(padded(episode)), folder / str(number) / "part-0.parquet")


def d4rl_hdf5(episodes, folder):
    names = {"obs": "observations", "next_obs": "next_observations", "action": "actions"}
    names |= {"reward": "rewards", "terminated": "terminals", "truncated": "timeouts"}
    with h5py.File(folder / "logs.hdf5", "w") as file:
        for name, column in arrays(episodes).items():
            file[names.get(name, f"infos/{name}")] = column


def npz_start_marks(episodes, folder):
    columns = arrays(episodes)
    np.savez_compressed(
        folder / "logs.npz",
        obs=np.asfortranarray(columns["obs"]),
        actions=columns["action"].reshape(len(columns["step"]), -1),
        rewards=columns["reward"],
        episode_starts=columns["step"] == 0,
        episode_returns=np.zeros(len(episodes)),
    )


def d3rlpy_1(episodes, folder):
    columns = arrays(episodes)
    early = np.roll(columns["terminated"], -1) & (np.roll(columns["step"], -1) > 0)
    with h5py.File(folder / "logs.h5", "w") as file:
        file["observations"], file["actions"] = columns["obs"], columns["action"]
        file["rewards"], file["terminals"] = (
            columns["reward"],
            1.0 * (columns["terminated"] | early),
        )
        file["episode_terminals"] = 1.0 * (columns["terminated"] | columns["truncated"])
        file["discrete_action"], file["version"] = columns["action"].ndim == 1, "1.0"


def d3rlpy_0(episodes, folder):
    """Each reward is one row late, so the last row of an episode is its final observation."""
    last = [np.arange(len(e.observations)) == len(e.rewards) for e in episodes]
    with h5py.File(folder / "logs.h5", "w") as file:
        file["observations"] = np.concatenate([e.observations for e in episodes])
        file["actions"] = np.concatenate([[*e.actions, e.actions[0]] for e in episodes])
        file["rewards"] = np.concatenate([[0, *e.rewards] for e in episodes])
        file["episode_terminals"] = np.concatenate(last)
        file["terminals"] = np.concatenate([x & episodes[i].terminated for i, x in enumerate(last)])
        file["discrete_action"] = episodes[0].actions.ndim == 1


def d3rlpy_2(episodes, folder):
    with h5py.File(folder / "logs.h5", "w") as file:
        file["num_episodes"], file["version"] = len(episodes), "2.1"
        for number, episode in enumerate(episodes):
            file[f"observations_{number}"] = episode.observations[:-1]
            file[f"actions_{number}"] = episode.actions.reshape(len(episode.rewards), -1)
            file[f"rewards_{number}"] = episode.rewards[:, None]
            file[f"terminated_{number}"] = episode.terminated


WITH_FINAL = [
    *(csv_wide, csv_shuffled, csv_numpy_lists, csv_european, csv_by_timestamp, tsv_done_only),
    *(compressed_shards, jsonl, json_array, parquet, rllib_batches, reagent_raw, reagent_timeline),
    *(parquet_partitions, rlds, minari_hdf5, minari_arrow, minari_parquet, d4rl_hdf5, d3rlpy_0),
]
WITHOUT_FINAL = [npz_start_marks, d3rlpy_1, d3rlpy_2]
