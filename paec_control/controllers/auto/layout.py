"""What `auto` keeps for each hypothesis, and what its two networks read.

A stored controller's weights follow these lists, so they belong to its format.
"""

K = 16

NEIGHBOUR_FEATURES = (
    "distance",
    "beyond_nearest",
    "log_probability",
    "probability",
    "is_choice",
    "vote",
    "count",
    "precision",
    "recall",
    "pairs",
    "similarity",
    "behind_most_similar",
    "run",
    "stale",
    "stale_pair",
    "awaited",
    "choice_is_new",
    "choice_is_new_pair",
    "repeated",
    "digit",
    "capital",
    "letter",
    "end",
    "choice_digit",
    "choice_end",
    "confidence",
    "progress",
    "first",
    "novel_forms",
    "novel_pairs",
    "length",
    "usual_distance",
    "usual_similarity",
    "best_similarity",
)
SIMILARITY = NEIGHBOUR_FEATURES.index("similarity")
GATE_FEATURES = (
    "confidence",
    "doubt",
    "first",
    "novel_forms",
    "novel_pairs",
    "length",
    "usual_distance",
    "usual_similarity",
    "best_similarity",
    "staleness",
    "following",
    "agrees",
    "continuation_log_probability",
    "continuation_similarity",
    "continuation_run",
    "choice_digit",
    "choice_letter",
    "choice_end",
)

# The columns of a hypothesis's `carried` numbers.
(
    SENTENCE,
    LENGTH,
    NOVEL_FORMS,
    NOVEL_PAIRS,
    DISTANCE_SUM,
    SIMILARITY_SUM,
    SEARCHES,
    BEST_SIMILARITY,
    SINCE_SEARCH,
    LAST_CHOICE,
    BORROWED,
    CARRIED,
) = range(12)
