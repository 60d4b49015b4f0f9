"""What the curves and scores of a run suggest doing next."""

from layerwright.workflows.runs import Run

_CLEAR_RISE = 1.15
_CLEAR_FALL = 0.95
_CLEAR_LEAD = 0.01
_ENOUGH_EPOCHS = 5


def advise(run: Run) -> list[str]:
    """A run that diverged has its advice in its history's message."""
    history, advice = run.history, []
    held_out = history.validation_loss
    if history.stop_reason == "diverged" or len(held_out) < _ENOUGH_EPOCHS or not history.best_epoch:
        return []
    best = history.best_epoch - 1
    # A rise counts only if it is large beside both the best loss and the first.
    if (
        held_out[-1] > _CLEAR_RISE * held_out[best] + _CLEAR_LEAD * held_out[0]
        and history.loss[-1] < history.loss[best]
    ):
        advice.append(
            f"The network overfits after epoch {history.best_epoch:,}: its loss fell on the training rows and rose on"
            " the validation rows. Try dropout, fewer units or more rows."
        )
    elif history.loss[-1] > _CLEAR_RISE * history.loss[0]:
        advice.append("The training loss rose. Try a lower learning rate.")
    elif _CLEAR_LEAD * held_out[0] < held_out[-1] < _CLEAR_FALL * min(held_out[: len(held_out) * 9 // 10]):
        advice.append("The validation loss was still falling. More epochs may give a better model.")
    if run.evaluation and "linear" in run.evaluation.baselines:
        metric, score = next(iter(run.evaluation.metrics.items()))
        linear = run.evaluation.baselines["linear"].get(metric)
        if score is not None and linear is not None and linear > score + _CLEAR_LEAD:
            advice.append(f"A linear model has a better {metric} on these rows. Try a smaller network, or l2.")
    return advice
