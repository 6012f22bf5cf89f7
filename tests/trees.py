"""Small trees, and their covariance the slow way."""

import numpy as np
from hypothesis import strategies as st


def random_newick(tips, rng, polytomies=True):
    clades = [f"t{i}" for i in range(tips)]
    while len(clades) > 1:
        size = min(rng.choice([2, 2, 3, 4]) if polytomies else 2, len(clades))
        children = [clades.pop(rng.integers(len(clades))) for _ in range(size)]
        clades.append("(" + ",".join(f"{c}:{rng.uniform(0.1, 2):.4f}" for c in children) + ")")
    return clades[0] + ";"


def ladder(tips):
    return "(" * (tips - 1) + "t0:1" + "".join(f",t{i}:{i}):1" for i in range(1, tips)) + ";"


generators = st.integers(0, 10**6).map(np.random.default_rng)


def shared_paths(tree):
    """C, from which branches lie above each tip."""
    above = np.zeros((len(tree.tips), len(tree.parent)))
    for row, node in zip(above, tree.tips, strict=True):
        while node > 0:
            row[node], node = 1, tree.parent[node]
    return above * tree.length @ above.T
