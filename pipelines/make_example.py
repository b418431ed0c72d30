"""Writes datasets/example: GENERATED accounts, some of them bots, and who retweets whom.

python pipelines/make_example.py datasets/example

People retweet within a circle that shares a topic, and most bots within a ring. No model can be
perfect: the columns of bots and people overlap, some bots hide in a circle, some people are drawn
into a ring, and a few labels are wrong. Those labels and the random links are there to be found.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

TOPICS = ("music", "news", "sport", "science", "travel")
ACCOUNTS, BOTS, LABELLED, WRONG_LABELS = 1000, 130, 800, 6
CIRCLES, RINGS, RETWEETS = 35, 4, 5000
BOTS_IN_RINGS, PEOPLE_IN_RINGS, TRUE_TOPICS, RANDOM_LINKS, EMPTY_AGES = 0.85, 0.01, 0.8, 0.15, 0.05

rng = np.random.default_rng(0)
ids = np.array([f"acct-{number:04}" for number in range(ACCOUNTS)])
is_bot, turn = rng.permutation(ACCOUNTS) < BOTS, rng.permutation(ACCOUNTS)
home = rng.integers(CIRCLES, size=ACCOUNTS)
topic = np.where(rng.random(ACCOUNTS) < TRUE_TOPICS, home, rng.integers(CIRCLES, size=ACCOUNTS))
label = np.where(is_bot ^ (turn < WRONG_LABELS), "bot", "person")
nodes = pd.DataFrame(
    {
        "id": ids,
        "label": np.where(turn < LABELLED, label, ""),
        "followers": rng.lognormal(5 - is_bot, 1.5).astype(int),
        "posts_per_day": rng.lognormal(0.5 + is_bot, 0.8).round(2),
        "age_days": pd.array(rng.gamma(3, 400 - 170 * is_bot).astype(int), "Int64"),
        "topic": np.take(TOPICS, topic % len(TOPICS)),
    }
)
nodes.loc[rng.random(ACCOUNTS) < EMPTY_AGES, "age_days"] = None

is_in_a_ring = rng.random(ACCOUNTS) < np.where(is_bot, BOTS_IN_RINGS, PEOPLE_IN_RINGS)
group = np.where(is_in_a_ring, CIRCLES + rng.integers(RINGS, size=ACCOUNTS), home)
source = rng.integers(ACCOUNTS, size=RETWEETS)
nearby = np.array([rng.choice(np.flatnonzero(group == group[node])) for node in source])
anywhere = rng.integers(ACCOUNTS, size=RETWEETS)
target = np.where(rng.random(RETWEETS) < RANDOM_LINKS, anywhere, nearby)
edges = pd.DataFrame(
    {"source": ids[source], "target": ids[target], "weight": rng.geometric(0.4, RETWEETS)}
)

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
nodes.to_csv(folder / "nodes.csv", index=False)
edges[source != target].to_csv(folder / "edges.csv", index=False)
