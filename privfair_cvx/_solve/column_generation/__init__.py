"""The global method: column generation, with pricing by branch and bound.

**The program.** A channel W[y, u] is the probability of the code u given the symbol y, whose prior
is p. We maximise rewards less costs, subject to budgets, which are limits on sums of such terms.
Rewards and costs are convex in W, so only the rewards make the program hard. A term that is only
quasiconvex enters through its limit, which leaves a convex set. A constraint that each code must
meet alone, such as a limit on `ldp`, is a *cone*. It counts as a cost of zero inside, and of
infinity outside.

A channel is a set of columns w, one for each code, that add up to 1 in every row. Each term is a
sum over the codes, and so the program is linear in how much of each column is used. There are
infinitely many columns. We write one as t = w / (p·w), its code's posterior over the prior. Codes
are interchangeable, unless a term such as `distortion` gives each a meaning. They are then *named*.

**Why the bound is valid.** Give the row sums multipliers λ, and each budget a price. Let φ(t) be
the weighted and priced rewards of a code less its costs, for each unit of its probability. Its
*reduced cost* is φ(t) − Σ p(y) λ[y] t[y]. The codes' probabilities add up to 1, so every feasible
channel, with any number of codes, has

    objective ≤ λ·p + Σ price × limit + the largest reduced cost of any code in the cones.

That holds for every λ and all prices ≥ 0. The last term is bounded by covering all codes with
boxes. On a box each reward lies under a line and each cost above one, whichever multipliers choose
those lines, and a linear function of a posterior is at most its largest coefficient. So the solvers
here only make the bound tight. It is valid because of `lagrangian`, `cells.proved_bound` and
`Costs.bound`, and because every code lies in some leaf of `tree`. A split shrinks its halves, but
drops only ratios that cannot average 1. The verifier checks all of that again with formulas of its
own.

Two steps come before the boxes. A piecewise linear reward is a maximum over actions, so each choice
of actions gets a root of its own. And by data processing, a reward's weight may be moved onto a
larger cost on the data.

| File | What it does |
|---|---|
| `method` | The way in, from `solving.py` |
| `phase_one` | Finds a feasible channel, or a proof that there is none, with the same loop |
| `convex` | Programs with so few useful columns that one master problem holds them all |
| `loop` | Column generation itself. Begin reading there |
| `starts`, `master` | The first columns, and the best channel on the present ones, with its λ |
| `lagrangian` | The reduced cost at given multipliers, and the lines above the rewards on a box |
| `pricing` | Heuristic pricing, which is tried first |
| `branch_and_bound`, `tree` | Exact pricing: the order of the search, and its cells and splits |
| `ranges`, `merges` | Range reduction and merged classes, which shrink that search |
| `rays` | Exact pricing where the best codes are the few extreme rays of a cone |
| `cells` | A batch of cells, and the bound that any multipliers prove on each |
| `cell_solver` | Finds good multipliers for cells, by the next two or by a conic solver |
| `cell_softmax` | Newton's method on the duals of many cells, under KL costs |
| `cell_newton`, `small_systems` | An interior-point method for many cells at once |
| `data_processing` | The bound that needs no cells |
| `dual_bound` | The best bound so far, and when it is near enough |
| `effort`, `ladder` | The limits on time and work, and the targets on which the work is spent |
| `tidy` | Merges the answer's codes, and lifts its entries to the program's `floor` |

The remaining files turn a harder program into ones that the loop can take. `solving.py` calls them.

| File | Serves |
|---|---|
| `bisection` | A cap that is minimised, such as `ldp`, by phase I at one limit after another |
| `penalty` | A constraint that no channel meets strictly, by a rising price on missing it |
| `infinite` | A reward that one rare code can make infinite |
| `reductions` | Those two, and a tiny objective, by carrying a related program's proof back |
| `strict` | The verifier, by moving the answer strictly inside the constraints |

Reference: Lübbecke and Desrosiers, "Selected topics in column generation", Operations Research 53
(2005), 1007–1023. The inequality above is their Lagrangian bound.
"""
