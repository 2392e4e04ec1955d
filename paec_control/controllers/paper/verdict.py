"""A certificate in words."""

from typing import Any

_BOUNDS = {"equation_3_6": "Equation 3.6", "theorem_d_5": "Theorem D.5"}


def verdict(certificate: dict[str, Any]) -> str:
    met = certificate["stability"]["clf_rate"]
    condition = f"V fell by {certificate['rate']:.0%} on {met:.0%} of real steps"
    if certificate["certified"]:
        return f"CERTIFIED: {condition}, and a bound that says something held."
    return f"NOT CERTIFIED: {condition}. It takes 95%, and a bound that is not vacuous and holds."


def findings(certificate: dict[str, Any]) -> dict[str, str]:
    """A line for each topic."""
    stability, lipschitz = certificate["stability"], certificate["lipschitz"]
    prediction, acted = certificate["prediction"], certificate["actions"]
    lines = {
        "Held out": f"{certificate['sentences']:,} sentences, {certificate['steps']:,} steps",
        "CLF condition": f"{stability['clf_rate']:.1%} of real steps; "
        f"the model predicted {certificate['predicted_clf_rate']:.1%}",
        "V rises": f"{stability['positive_drift']:.1%} of steps",
        "First 20 steps": "V falls on {coverage:.1%}, on all of them in {monotonic:.1%} of "
        "sentences, and ends too high in {endpoint_violation:.1%}".format(**stability),
    }
    for key, title in _BOUNDS.items():
        bound = certificate["bounds"][key]
        remark = f"{bound['inside']:.1%} of sentences end inside it"
        if bound["vacuous"]:
            remark = f"VACUOUS, as V cannot exceed {certificate['largest_energy']:.3g}"
        lines[title] = f"V ≤ {bound['bound']:.3g}; {remark}"
    rivals = (
        "{} {rmse:.3f} (p = {p_value:.2g})".format(name.replace("_", " "), **prediction[name])
        for name in ("no_change", "shuffled_actions")
    )
    chosen = [f"{name} {share:.0%}" for name, share in acted["index_shares"].items()]
    known = {n: r for n, r in acted["mix_weight_correlations"].items() if r is not None}
    strongest = sorted(known, key=lambda name: -abs(known[name]))[:4]
    lines |= {
        "Lipschitz": "mean {mean:.2f}, p99 {p99:.2f}, largest {max:.2f}; the scaler's "
        "{scaler:.0f}".format(**lipschitz),
        "Prediction RMSE": f"{prediction['model']['rmse']:.3f}; {', '.join(rivals)}",
        "Estimated sensors": ", ".join(
            f"{name} R² {_number(value)}" for name, value in certificate["estimates"].items()
        ),
        "Student": "the planner's index on {same_index:.1%} of steps; off by {k_error:.1f} in k "
        "and {mix_weight_error:.3f} in λ".format(**certificate["distillation"]),
        "Actions": f"{', '.join(chosen)}; "
        f"λ {acted['mix_weight_mean']:.2f} ± {acted['mix_weight_deviation']:.2f}",
        "λ follows": ", ".join(f"{n.replace('_', ' ')} {known[n]:+.2f}" for n in strongest)
        or "nothing: it is constant",
        "Last V against chrF": f"Spearman {_number(certificate['energy_chrf_correlation'])}",
    }
    if (risk := certificate.get("risk_chrf_correlation")) is not None:
        lines["Risk against chrF"] = f"Spearman {_number(risk)}"
    if certificate.get("over_auto"):  # λ is then `auto`'s
        lines["Actions"] = f"{', '.join(chosen)}; a search's mean effort {acted['effort_mean']:.0%}"
        del lines["λ follows"]
    return lines


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"
