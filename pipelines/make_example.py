"""Writes datasets/example: GENERATED accounts, 6% of them bots, and who retweets whom.

python pipelines/make_example.py datasets/example

People retweet within their topic, and most bots each other. A fifth of the links are random.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

ACCOUNTS, LABELLED, TOPICS = 800, 400, ("music", "news", "sport", "science", "travel")

rng = np.random.default_rng(0)
is_bot, topic = rng.random(ACCOUNTS) < 0.06, rng.integers(len(TOPICS), size=ACCOUNTS)
ids = np.array([f"acct-{number:04}" for number in range(ACCOUNTS)])
stated = np.where(rng.random(ACCOUNTS) < 0.8, topic, rng.integers(len(TOPICS), size=ACCOUNTS))
nodes = pd.DataFrame(
    {
        "id": ids,
        "label": np.where(
            rng.permutation(ACCOUNTS) < LABELLED, np.where(is_bot, "bot", "person"), ""
        ),
        "followers": rng.lognormal(5 - is_bot, 1.5).astype(int),
        "posts_per_day": rng.lognormal(0.5 + 1.5 * is_bot, 0.8).round(2),
        "age_days": pd.array(rng.gamma(3, 400 - 220 * is_bot).astype(int), "Int64"),
        "topic": np.take(TOPICS, stated),
    }
)
nodes.loc[rng.random(ACCOUNTS) < 0.05, "age_days"] = None

circle = np.where(
    is_bot & (rng.random(ACCOUNTS) < 0.8),
    len(TOPICS),
    topic * 1.0 + rng.integers(4, size=ACCOUNTS) / 4,
)
source = rng.integers(ACCOUNTS, size=4 * ACCOUNTS)
target = np.array([rng.choice(np.flatnonzero(circle == circle[node])) for node in source])
target = np.where(rng.random(len(source)) < 0.2, rng.integers(ACCOUNTS, size=len(source)), target)
edges = pd.DataFrame(
    {"source": ids[source], "target": ids[target], "weight": rng.geometric(0.4, len(source))}
)

folder = Path(sys.argv[1])
folder.mkdir(parents=True)
nodes.to_csv(folder / "nodes.csv", index=False)
edges[source != target].to_csv(folder / "edges.csv", index=False)
