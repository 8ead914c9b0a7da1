"""Codes as sets: column generation that counts whole columns, for `n_codes` and for H(U).

The usual bound scales each column w of a channel to a probability of 1, and so cannot count them.
Here a column is scaled to a *peak* max_y w[y] of 1, which makes it a fuzzy set of symbols. A
channel's peaks add up to at most L, the lesser of its numbers of codes and of symbols. That is the
limit on maximal leakage that `n_codes` implies.

At the multipliers λ and the prices, with γ the charge on H(U), a column of probability m earns

    e(w) = rewards(w) − costs(w) − Σ p(y) λ[y] w[y] + γ m log m.

Every part but the last is homogeneous, so e(t w) ≤ t e(w) for t ≤ 1. Summing over the codes,

    objective ≤ λ·p + Σ price × limit + L × max(0, the largest e(w) over 0 ≤ w ≤ 1).

With no cost but H(U), the best columns are plain sets, and the least such bound is the linear
program of set partitioning. It is usually tight. With other costs it is often far tighter than the
bound for any number of codes. Under H(U), it can be tight only at a deterministic channel.

| File | What it does |
|---|---|
| `loop` | Column generation. Begin reading there |
| `master` | The best fractional choice of codes from a pool, and its multipliers |
| `facilities` | The same, much faster, where it is a linear program of facility location |
| `pricing` | Finds the columns that earn most, and bounds what any can earn |
| `cells` | Finds good multipliers for the cells of that bound |
| `rounding` | From a fractional choice of codes to a good channel |

Reference: Aloise, Hansen and Liberti, "An improved column generation algorithm for minimum
sum-of-squares clustering", Mathematical Programming 131 (2012), 195–220.
"""
