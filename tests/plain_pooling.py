"""The pooled score and the blend's weights, as docs/methods.md defines them, for series of one length.

Each argument holds losses, with a row for each segment and a column for each model.
"""

import numpy as np


def centred_logs(losses):
    logs = np.log(losses)
    return logs - logs.mean(axis=1, keepdims=True)


def scores_and_weights(earlier, later, *, across_segments=True):
    x = centred_logs(earlier + later)
    before = centred_logs(earlier)
    after = centred_logs(later)
    r = 1
    if across_segments and len(x) >= 10:
        r = np.corrcoef((before - before.mean(axis=0)).ravel(), (after - after.mean(axis=0)).ravel())[0, 1].clip(0, 1)
    g = x.mean(axis=0)
    scores = g + r * (x - g)
    s = np.sqrt(np.mean((before - after) ** 2)) / 2
    odds = np.exp(-2 * scores / s)
    return scores, odds / odds.sum(axis=1, keepdims=True)
